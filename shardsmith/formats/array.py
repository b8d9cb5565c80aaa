"""Arrays that load by memory-mapping.

STEM_images.npy holds uint8 N x C x H x W, and STEM_labels.npy beside it holds int64.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, located
from shardsmith.core.index import RawPixels
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.plan import Part
from shardsmith.formats import npy
from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault, ScanOptions, ShardFile
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
)
from shardsmith.sidecars.manifest import FileEntry
from shardsmith.storage.files import (
    read_bytes,
    read_head,
    size_of,
)

_IMAGES, _LABELS = "_images.npy", "_labels.npy"


@dataclass(frozen=True, kw_only=True)
class ArrayOutput(Output):
    """Takes uint8 arrays of height x width x channels, and stores them as planes."""

    format: ClassVar[str] = "array"
    stores_pixels: ClassVar[bool] = True

    height: int
    width: int
    channels: int = 3

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        assert request.shape is not None
        return cls(height=request.shape[0], width=request.shape[1], channels=request.shape[2])

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.stem}_images.npy"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _ArrayWriter(shard, (self.channels, self.height, self.width))

    def encoding(self) -> dict[str, Any]:
        return {"shape": [self.channels, self.height, self.width]}


class _ArrayWriter(ShardWriter):
    """An array may take an hour to fill, so this writer can continue a half-written one."""

    def __init__(self, shard: ShardTarget, shape: tuple[int, int, int]) -> None:
        self._part, self._shape, self._count = shard.part, shape, 0
        self._planned = shard.planned_records
        self._images = OutputFile(shard.folder, shard.name)
        self._labels = OutputFile(shard.folder, f"{shard.part.stem}_labels.npy")

    def write(self, batch: RecordBatch) -> None:
        assert batch.labels is not None
        planes = np.empty((len(batch), *self._shape), np.uint8)
        for target, image in zip(planes, batch.values, strict=True):
            target[:] = image.transpose(2, 0, 1)
        headers = (b"", b"") if self._count else self._headers(self._planned)
        self._images.write([headers[0], planes.data.cast("B")])
        self._labels.write([headers[1], batch.labels.astype("<i8").tobytes()])
        self._count += len(batch)

    def close(self) -> list[FileEntry]:
        for file, header in zip(
            (self._images, self._labels), self._headers(self._count), strict=True
        ):
            file.correct_header(header)
        return self.save()

    def save(self) -> list[FileEntry]:
        return [
            self._images.entry(ArrayOutput.format, self._part, self._count),
            self._labels.entry("array-labels", self._part),
        ]

    def restore(self, saved: Sequence[FileEntry]) -> None:
        images, labels = saved
        self._images.resume(images.bytes)
        self._labels.resume(labels.bytes)
        self._count = images.records or 0

    def _headers(self, count: int) -> tuple[bytes, bytes]:
        """Return those of the images and of the labels, which are as long for any count."""
        return npy.header("|u1", (count, *self._shape)), npy.header("<i8", (count,))


class ArrayFormat(Format):
    name, noun, companion = "array", "arrays", "labels"
    output = ArrayOutput
    states_counts = True

    def is_shard(self, path: Path) -> bool:
        return path.name.endswith(_IMAGES)

    def companion_names(self, name: str) -> list[str]:
        return [name.removesuffix(_IMAGES) + _LABELS]

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Reads no pixels: the header says where they are."""
        header = _header(file.path)
        size = math.prod(header.shape[1:])
        if header.dtype != self.dtype or len(header.shape) != 4 or not 0 < size <= MAX_RECORD_BYTES:
            raise DataError(
                f"has {header.dtype} of the shape {header.shape}, not uint8 N x 3 x H x W."
            )
        if options.is_ours and not file.head().startswith(npy.header(header.dtype, header.shape)):
            yield Fault("has a damaged header. Rebuild it.", effect="error")
        companion = str(file.shard.companion)
        try:
            labels = _labels(file.root / companion, header.shape[0], file.shard.name)
        except DataError as error:
            yield Fault.of(error, file.root / companion, "shard", "counts", companion)
        else:
            yield Batch.regular(labels, header.offset, size, pixels=RawPixels(*header.shape[1:]))

    def stored(self, value: Any, label: int | None) -> bytes:
        return bytes(value.transpose(2, 0, 1).tobytes())


def _header(path: Path) -> npy.Header:
    """The header of a .npy file that is as long as it says."""
    head = read_head(path)
    with located(path):
        header = npy.parse_header(head)
        if (size := size_of(path)) != header.file_bytes:
            raise DataError(
                f"has {size:,} bytes, but its header calls for {header.file_bytes:,}. Rebuild it."
            )
    return header


def _labels(path: Path, count: int, images: str) -> Ints:
    header = _header(path)
    if (header.dtype, header.shape) != ("<i8", (count,)):
        raise DataError(
            f"{path}: has {header.dtype} of the shape {header.shape}, but {images} holds "
            f"{count:,} images. Restore both, or rebuild the dataset."
        )
    return np.frombuffer(read_bytes(path, header.offset), "<i8")
