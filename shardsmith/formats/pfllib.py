"""PFLlib's layout: train/N.npz and test/N.npz for each client, and config.json.

Each file is a zip of one member, data.npy, which pickles ``{"x": float32 N x C x H x W, "y":
int64}``. Zip and pickle are written by hand, so that the images can be streamed, the bytes are the
same from any Python, and NumPy 1 and 2 both load them. Reading runs no pickle: it compares bytes.
The zip's comment has the mean and standard deviation, which give the pixels back exactly.
"""

import functools
import json
import math
import pickle as op
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.hashing import CHUNK_BYTES, chunks_of
from shardsmith.core.index import RawPixels
from shardsmith.core.plan import Part
from shardsmith.formats import npy
from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.worker_pickle import open_ndarray, pickled_text
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
    WrittenShards,
)
from shardsmith.sidecars.manifest import FileEntry
from shardsmith.storage.files import read_bytes, size_of
from shardsmith.storage.streams import first_bytes

Shape = tuple[int, ...]

_NAME = re.compile(r"(?:.*/)?(train|test)/(\d{1,9})\.npz", re.ASCII)
_MEMBER = b"data.npy"
_LOCAL_BYTES = 30 + len(_MEMBER) + 20
_SIDES = re.compile(re.escape(op.MARK) + 4 * (re.escape(op.BININT) + b"(.{4})"), re.DOTALL)
_IN_ZIP64 = 2**32 - 1
# PFLlib's own names for the schemes that it has, and the batch size that its generator assumes.
_SCHEMES = {"dirichlet": "dir", "pathological": "pat", "extended-dirichlet": "exdir"}
_BATCH_SIZE = 10


@dataclass(frozen=True)
class _Scale:
    """``(pixel / 255 - mean) / std`` for each channel, in float32 as torchvision computes it."""

    mean: Sequence[float]
    std: Sequence[float]

    @functools.cached_property
    def _terms(self) -> NDArray[np.float32]:
        return np.array([self.mean, self.std], np.float32)[:, :, None]

    def apply(self, planes: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Scale ``planes``, whose last two axes are channel and pixel."""
        mean, std = self._terms
        return np.asarray((planes.astype(np.float32) / np.float32(255) - mean) / std, "<f4")

    def restore(self, record: bytes) -> bytes:
        """The uint8 planes that one image's floats were made of."""
        floats, (mean, std) = np.frombuffer(record, "<f4").reshape(len(self.mean), -1), self._terms
        with np.errstate(all="ignore"):
            planes = np.rint((floats * std + mean) * 255).astype(np.uint8)
        if self.apply(planes).tobytes() != record:
            raise DataError("holds values that no pixel gives. Rebuild it.")
        return bytes(planes.tobytes())


_CLOSE_ARRAY = op.TUPLE1 + op.REDUCE + op.TUPLE3 + op.REDUCE + op.SETITEM
_END = _CLOSE_ARRAY + op.TUPLE1 + op.REDUCE + op.STOP


def _before_images(shape: Shape) -> bytes:
    """`numpy.array` of a dict is the object array of no dimensions that PFLlib unwraps."""
    call = (
        op.PROTO
        + b"\x04"
        + pickled_text("numpy")
        + pickled_text("array")
        + op.STACK_GLOBAL
        + op.EMPTY_DICT
    )
    return npy.header("|O", ()) + call + pickled_text("x") + open_ndarray(shape, "<f4")


def _before_labels(count: int) -> bytes:
    return _CLOSE_ARRAY + pickled_text("y") + open_ndarray((count,), "<i8")


def _member_bytes(shape: Shape) -> int:
    values = 4 * math.prod(shape) + 8 * shape[0]
    return len(_before_images(shape) + _before_labels(shape[0]) + _END) + values


def _zip_parts(size: int, crc: int, comment: bytes) -> tuple[bytes, bytes]:
    """What precedes and follows a stored member. It is always ZIP64, and dated 1980-01-01."""
    shared = struct.pack("<5H3I2H", 45, 0, 0, 0, 33, crc, _IN_ZIP64, _IN_ZIP64, len(_MEMBER), 20)
    named = _MEMBER + struct.pack("<2H2Q", 1, 16, size, size)
    entry = b"PK\x01\x02\x2d\0" + shared + bytes(14) + named
    start = _LOCAL_BYTES + size
    end64 = b"PK\x06\x06" + struct.pack("<Q2H2I4Q", 44, 45, 45, 0, 0, 1, 1, len(entry), start)
    locator = b"PK\x06\x07" + struct.pack("<IQI", 0, start + len(entry), 1)
    end = struct.pack("<4H2IH", 0, 0, 1, 1, len(entry), min(start, _IN_ZIP64), len(comment))
    return b"PK\x03\x04" + shared + named, entry + end64 + locator + b"PK\x05\x06" + end + comment


def _crc(chunks: Iterable[bytes | memoryview], crc: int = 0) -> int:
    return functools.reduce(lambda value, chunk: zlib.crc32(chunk, value), chunks, crc)


@dataclass(frozen=True, kw_only=True)
class PFLlibOutput(Output):
    """Takes uint8 arrays of height x width x channels. ``shape`` has the channels first."""

    format: ClassVar[str] = "pfllib"
    takes: ClassVar[frozenset[str]] = Output.takes | {"mean", "std"}
    stores_pixels: ClassVar[bool] = True
    counts_from_zero: ClassVar[bool] = True

    shape: Shape
    scale: _Scale
    partition: Mapping[str, Any]

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        assert request.shape is not None
        _require_both_splits(request.parts)
        (height, width, channels), terms = request.shape, []
        for name in ("mean", "std"):
            values = getattr(request.settings, name)
            if len(values) not in (1, channels):
                raise UsageError(
                    f"{name} has {len(values)} numbers, but the images have {channels} channels. "
                    "Give one, or one for each."
                )
            terms.append([*values] * (channels // len(values)))
        return cls(
            shape=(channels, height, width), scale=_Scale(*terms), partition=request.partition
        )

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.split}.npz" if part.client is None else f"{part.split}/{part.client}.npz"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _Writer(shard, self.shape, self.scale)

    def encoding(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "mean": self.scale.mean, "std": self.scale.std}

    def record_sizes(self, lengths: Ints, labels: Ints | None) -> Ints:
        return np.full(len(lengths), 4 * math.prod(self.shape) + 8)

    def sidecars(self, dataset: WrittenShards) -> Iterator[tuple[str, list[bytes]]]:
        plan, parameters = dataset.plan, {**dataset.manifest.parameters, **self.partition}
        assert plan.labels is not None
        _require_both_splits(plan.parts, dataset.manifest.shards)
        held: dict[int, list[Ints]] = {}
        for number, part in enumerate(plan.parts):
            if part.client is not None:
                held.setdefault(part.client, []).append(plan.labels[plan.span(number)])
        counted = (np.unique(np.concatenate(own), return_counts=True) for own in held.values())
        scheme = parameters.get("partition") or "iid"
        config = {
            "num_clients": len(held),
            "num_classes": len(dataset.classes),
            "non_iid": scheme != "iid",
            "balance": bool(parameters.get("balance")),
            "partition": None if scheme == "iid" else _SCHEMES.get(scheme, scheme),
            "Size of samples for labels in clients": [np.stack(p, 1).tolist() for p in counted],
            "alpha": parameters.get("alpha"),
            "batch_size": _BATCH_SIZE,
        }
        yield "config.json", [json.dumps(config).encode(), b"\n"]


def _require_both_splits(parts: Sequence[Part], written: Sequence[FileEntry] | None = None) -> None:
    """PFLlib opens train/N.npz and test/N.npz for every N, and stops if one is missing."""
    clients = range(max((part.client + 1 for part in parts if part.client is not None), default=0))
    held = {(each.split, each.client) for each in (parts if written is None else written)}
    if not clients or not any(("test", client) in held for client in clients):
        raise UsageError(
            "PFLlib needs clients that each have a test set. Set clients, and client_test to 0.25 "
            "as its own generator does."
        )
    if lacking := [n for n in clients if not {("train", n), ("test", n)} <= held]:
        raise DataError(
            f"PFLlib needs training and test samples on every client, but {inline(lacking)} would "
            "lack one of them. Raise min_size, or lower clients."
        )


class _Writer(ShardWriter):
    def __init__(self, shard: ShardTarget, shape: Shape, scale: _Scale) -> None:
        self._part, self._shape, self._scale = shard.part, shape, scale
        self._file = OutputFile(shard.folder, shard.name)
        self._file.write([bytes(_LOCAL_BYTES + len(_before_images((0, *shape))))])
        self._labels: list[Ints] = []

    def write(self, batch: RecordBatch) -> None:
        assert batch.labels is not None
        planes = np.stack(batch.values).reshape(len(batch), -1, self._shape[0]).transpose(0, 2, 1)
        self._file.write([self._scale.apply(np.ascontiguousarray(planes)).data.cast("B")])
        self._labels.append(batch.labels)

    def close(self) -> list[FileEntry]:
        labels = np.concatenate(self._labels).astype("<i8")
        shape = (len(labels), *self._shape)
        self._file.write([_before_labels(len(labels)), labels.tobytes(), _END])
        opening = _before_images(shape)
        crc = _crc(chunks_of(self._file.path, _LOCAL_BYTES + len(opening)), zlib.crc32(opening))
        comment = json.dumps([self._scale.mean, self._scale.std]).encode()
        head, tail = _zip_parts(_member_bytes(shape), crc, comment)
        self._file.write([tail]).correct_header(head + opening)
        return [self._file.entry(PFLlibOutput.format, self._part, len(labels))]


def _shape_in(head: bytes) -> Shape | None:
    """The shape of the images in a file that `_Writer` wrote; None for any other."""
    found = _SIDES.search(head, _LOCAL_BYTES + npy.HEADER_BYTES)
    shape = tuple(int.from_bytes(side, "little") for side in found.groups()) if found else (0,)
    is_sane = 0 < math.prod(shape) < 2**60 and max(shape) < 2**31
    return shape if is_sane and head.startswith(_before_images(shape), _LOCAL_BYTES) else None


class PFLlibFormat(Format):
    name, noun = "pfllib", "PFLlib files that shardsmith wrote"
    output = PFLlibOutput
    states_counts = True
    is_ours_only = True

    def is_shard(self, path: Path) -> bool:
        return path.suffix == ".npz" and _shape_in(first_bytes(path, 512)) is not None

    def shard_at(
        self, root: Path, name: str, split: str | None = None, client: int | None = None
    ) -> Shard:
        named = _NAME.fullmatch(name)
        return (
            Shard(name, named[1], int(named[2])) if named else super().shard_at(root, name, split)
        )

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Reads the images only to validate: the opcodes before them say how many there are."""
        head = read_bytes(file.path, 0, 512)
        if (shape := _shape_in(head)) is None:
            raise DataError("is not a PFLlib file that shardsmith wrote. Rebuild it.")
        size, (crc,) = _member_bytes(shape), struct.unpack_from("<I", head, 14)
        first, end = _LOCAL_BYTES + len(_before_images(shape)), 4 * math.prod(shape)
        due = _LOCAL_BYTES + size + len(_zip_parts(size, crc, b"")[1])
        if not due < (found := size_of(file.path)) < due + 512:
            raise DataError(f"has {found:,} bytes, but its header calls for {due:,}. Rebuild it.")
        tail, before = read_bytes(file.path, first + end), _before_labels(shape[0])
        labels, comment = np.frombuffer(tail, "<i8", shape[0], len(before)), tail[due - found :]
        opening, closing = _zip_parts(size, crc, comment)
        try:
            mean, std = np.array(json.loads(comment), np.float64).reshape(2, shape[1]).tolist()
        except (TypeError, ValueError):
            raise DataError("is cut short, or damaged at its end. Rebuild it.") from None
        is_sound = head.startswith(opening) and tail == before + labels.tobytes() + _END + closing
        if not is_sound or (options.validates and _crc(_member(file, size)) != crc):
            yield Fault("is damaged, and would not load. Rebuild it.", effect="error")
        pixels, encoding = RawPixels(*shape[1:]), {"mean": mean, "std": std}
        yield Batch.regular(labels, first, end // shape[0], pixels=pixels, encoding=encoding)

    def extractor(self, options: ScanOptions, whole: bool) -> Callable[[bytes], Any] | None:
        return _Scale(options.encoding["mean"], options.encoding["std"]).restore

    def stored(self, value: Any, label: int | None) -> bytes:
        return bytes(value.transpose(2, 0, 1).tobytes())


def _member(file: ShardFile, size: int) -> Iterator[bytes]:
    stream = file.open()
    stream.read(_LOCAL_BYTES)
    for start in range(0, size, CHUNK_BYTES):
        yield stream.read(min(CHUNK_BYTES, size - start))
