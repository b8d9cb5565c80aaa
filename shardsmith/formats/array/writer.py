"""Arrays that load by memory-mapping: STEM_images.npy and STEM_labels.npy."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.formats.array import npy
from shardsmith.sidecars.manifest import FileEntry


@dataclass(frozen=True, kw_only=True)
class ArraySink(Sink):
    """Takes uint8 arrays of height x width x 3, or x 1 for grey, and stores three planes."""

    format: ClassVar[str] = "array"

    height: int
    width: int

    @property
    def head_bytes(self) -> int:
        return npy.HEADER_BYTES

    @property
    def record_bytes(self) -> int:
        return 3 * self.height * self.width

    def encoding(self) -> dict[str, Any]:
        return {"shape": [3, self.height, self.width]}

    def encode(self, batch: Batch) -> tuple[list[Piece], Ints]:
        planes = np.empty((len(batch.rows), 3, self.height, self.width), np.uint8)
        for target, image in zip(planes, batch.values, strict=True):
            target[:] = image.transpose(2, 0, 1)
        return [planes.data.cast("B")], np.full(len(planes), self.record_bytes)

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        assert shard.labels is not None
        stem, count = shard.part.stem, len(shard.labels)
        head = npy.header("|u1", (count, 3, self.height, self.width))
        labels = [npy.header("<i8", (count,)), shard.labels.astype("<i8").tobytes()]
        return [
            output.write_shard(f"{stem}_images.npy", shard, self.format, head),
            output.write(f"{stem}_labels.npy", labels, "array-labels", shard.part),
        ]
