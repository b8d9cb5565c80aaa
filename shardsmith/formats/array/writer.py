"""Arrays: STEM_images.npy holds uint8 N x C x H x W, and STEM_labels.npy int64."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.plan import Part
from shardsmith.formats.array import npy
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
)
from shardsmith.sidecars.manifest import FileEntry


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
