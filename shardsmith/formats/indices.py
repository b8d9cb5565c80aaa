"""No images at all: the dataset is its partition files."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.sidecars.manifest import FileEntry


@dataclass(frozen=True, kw_only=True)
class IndicesSink(Sink):
    """Writes nothing, so it goes with a plan of no parts."""

    format: ClassVar[str] = "indices"

    def encode(self, batch: Batch) -> tuple[list[Piece], Ints]:
        return [], np.zeros(len(batch.rows), np.int64)

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        return []
