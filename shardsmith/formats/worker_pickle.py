"""Worker pickles, as Zeno++ reads them: a pickle of the bytes of a pickle of
``[images, labels]``.

A file is `head`, then the float32 images, then `tail`. The opcodes are written by hand so that
the images can be streamed, the bytes are the same from any Python and NumPy, and neither NumPy
1.23 nor MXNet meets a name that it lacks.

They are read in place: without MXNet, and without running them.
"""

import math
import pickle as op
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import RawPixels
from shardsmith.core.plan import Part
from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.writer import Output, OutputFile, RecordBatch, ShardTarget, ShardWriter
from shardsmith.sidecars.manifest import FileEntry
from shardsmith.storage.files import (
    read_bytes,
    size_of,
)
from shardsmith.storage.walk import Contents
from shardsmith.transforms.cifar import restore

ArrayType = Literal["numpy", "mxnet"]

IMAGE_SHAPE = (3, 32, 32)
IMAGE_BYTES = 4 * math.prod(IMAGE_SHAPE)

_ARRAY_TYPES: tuple[ArrayType, ...] = ("numpy", "mxnet")
_LABEL_BYTES = 4
_PROTOCOL = op.PROTO + b"\x04"
_MXNET_TYPES = {"float32": 0, "int32": 4}

_NAME = re.compile(r"(train|val|test)_data(?:_(\d{1,9}))?\.pkl", re.ASCII)


def head(count: int, array_type: ArrayType) -> bytes:
    """All that precedes the pixels. Its length does not depend on ``count``."""
    opening = _PROTOCOL + op.MARK + _open_array((count, *IMAGE_SHAPE), "float32", array_type)
    opcodes = opening + _before_labels(count, array_type) + _after_labels(array_type)
    inner_bytes = len(opcodes) + count * (IMAGE_BYTES + _LABEL_BYTES)
    return _PROTOCOL + op.BINBYTES8 + struct.pack("<Q", inner_bytes) + opening


def tail(labels: Ints, array_type: ArrayType) -> bytes:
    """All that follows the pixels."""
    values = labels.astype("<i4").tobytes()
    return _before_labels(len(labels), array_type) + values + _after_labels(array_type) + op.STOP


def mxnet_header(shape: tuple[int, ...], dtype: str) -> bytes:
    """What precedes the values in MXNet's serialisation of a dense CPU array."""
    layout = f"<Iii{len(shape)}qiii"
    return struct.pack(layout, 0xF993FAC9, 0, len(shape), *shape, 1, 0, _MXNET_TYPES[dtype])


def parse_head(first_bytes: bytes) -> tuple[int, ArrayType] | None:
    """The image count and array type of a file that `head` began; None for any other."""
    for array_type in _ARRAY_TYPES:
        grown = _inner_bytes(first_bytes) - _inner_bytes(head(0, array_type))
        count = grown // (IMAGE_BYTES + _LABEL_BYTES)
        if 0 <= count < 2**31 and first_bytes.startswith(head(count, array_type)):
            return count, array_type
    return None


def labels_offset(count: int, array_type: ArrayType) -> int:
    """Where in `tail` the int32 labels begin."""
    return len(_before_labels(count, array_type))


def _inner_bytes(first_bytes: bytes) -> int:
    return int.from_bytes(first_bytes[len(_PROTOCOL + op.BINBYTES8) :][:8], "little")


def _before_labels(count: int, array_type: ArrayType) -> bytes:
    return _close_array(array_type) + _open_array((count,), "int32", array_type)


def _after_labels(array_type: ArrayType) -> bytes:
    return _close_array(array_type) + op.LIST + op.STOP


def _close_array(array_type: ArrayType) -> bytes:
    make_array = op.TUPLE3 + op.REDUCE if array_type == "numpy" else op.SETITEM + op.BUILD
    return op.TUPLE1 + op.REDUCE + make_array  # the first two make the bytearray


def _open_array(shape: tuple[int, ...], dtype: str, array_type: ArrayType) -> bytes:
    if array_type == "numpy":
        return open_ndarray(shape, dtype)
    call = _name("mxnet.ndarray.ndarray", "NDArray") + op.NONE + op.TUPLE1 + op.REDUCE
    header = mxnet_header(shape, dtype)
    values = _open_bytearray(len(header) + 4 * math.prod(shape)) + header
    return call + op.EMPTY_DICT + pickled_text("handle") + values


def open_ndarray(shape: tuple[int, ...], dtype: str) -> bytes:
    """The opcodes of ``numpy.ndarray(shape, dtype, bytearray(`` up to the values."""
    sides = b"".join(op.BININT + struct.pack("<i", side) for side in shape)
    call = _name("numpy", "ndarray") + op.MARK + sides + op.TUPLE + pickled_text(dtype)
    return call + _open_bytearray(np.dtype(dtype).itemsize * math.prod(shape))


def _open_bytearray(length: int) -> bytes:
    return _name("builtins", "bytearray") + op.BINBYTES8 + struct.pack("<Q", length)


def _name(module: str, name: str) -> bytes:
    return pickled_text(module) + pickled_text(name) + op.STACK_GLOBAL


def pickled_text(text: str) -> bytes:
    return op.SHORT_BINUNICODE + bytes([len(text)]) + text.encode()


@dataclass(frozen=True, kw_only=True)
class WorkerPickleOutput(Output):
    """Takes float32 arrays of 3 x 32 x 32."""

    format: ClassVar[str] = "pickle"
    keeps_empty: ClassVar[bool] = True

    array_type: ArrayType = "numpy"

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.stem}.pkl"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _PickleWriter(shard, self.array_type)

    def encoding(self) -> dict[str, Any]:
        return {"array_type": self.array_type}


class _PickleWriter(ShardWriter):
    def __init__(self, shard: ShardTarget, array_type: ArrayType) -> None:
        self._part, self._array_type = shard.part, array_type
        self._file = OutputFile(shard.folder, shard.name)
        self._file.write([head(shard.planned_records, array_type)])
        self._labels: list[Ints] = [np.zeros(0, np.int64)]

    def write(self, batch: RecordBatch) -> None:
        assert batch.labels is not None
        self._file.write([np.ascontiguousarray(batch.values, "<f4").data.cast("B")])
        self._labels.append(batch.labels)

    def close(self) -> list[FileEntry]:
        labels = np.concatenate(self._labels)
        self._file.write([tail(labels, self._array_type)])
        self._file.correct_header(head(len(labels), self._array_type))
        return [self._file.entry(WorkerPickleOutput.format, self._part, len(labels))]


class WorkerPickleFormat(Format):
    name, noun, dtype = "pickle", "worker pickles", "<f4"
    is_ours_only = True

    def is_shard(self, path: Path) -> bool:
        return _NAME.fullmatch(path.name) is not None

    def detect_file(self, path: Path) -> bool:
        """Any .pkl file counts, since a worker's whole share is one file that may be renamed."""
        return path.suffix == ".pkl"

    def shard_at(
        self, root: Path, name: str, split: str | None = None, client: int | None = None
    ) -> Shard:
        """The name decides, not the folder: test_data.pkl lies in val/."""
        if named := _NAME.fullmatch(name.rpartition("/")[2]):
            return Shard(name, named[1], int(named[2]) if named[2] else None)
        return super().shard_at(root, name, split, client)

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        """Never: without its manifest, the folders would misname the splits."""
        return False

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Reads no pixels: the opcodes before them say how many there are."""
        if (parsed := parse_head(file.head())) is None:
            raise DataError("is not a worker pickle that shardsmith wrote. Rebuild it.")
        count, array_type = parsed
        first, size = len(head(*parsed)), size_of(file.path)
        end = first + count * IMAGE_BYTES
        due = end + len(tail(np.zeros(count, np.int32), array_type))
        if size != due:
            raise DataError(f"has {size:,} bytes, but its header calls for {due:,}. Rebuild it.")
        rest = read_bytes(file.path, end)
        labels = np.frombuffer(rest, "<i4", count, labels_offset(*parsed))
        if rest != tail(labels, array_type):
            message = "is damaged after its images, and would not load. Rebuild it."
            yield Fault(message, effect="error")
        yield Batch.regular(labels, first, IMAGE_BYTES, pixels=RawPixels(*IMAGE_SHAPE))

    def extractor(self, options: ScanOptions, whole: bool) -> Callable[[bytes], Any] | None:
        return None if whole else restore

    def stored(self, value: Any, label: int | None) -> bytes:
        return bytes(value.astype(self.dtype).tobytes())

    def record_fault(self, record: bytes) -> str | None:
        is_finite = np.isfinite(np.frombuffer(record, self.dtype)).all()
        return None if is_finite else "holds NaN or infinity. Rebuild it."
