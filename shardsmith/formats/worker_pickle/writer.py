"""Worker pickles: STEM.pkl holds the images and the labels."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.formats.worker_pickle import codec as worker_pickle
from shardsmith.sidecars.manifest import FileEntry


@dataclass(frozen=True, kw_only=True)
class WorkerPickleSink(Sink):
    """Takes float32 arrays of 3 x 32 x 32."""

    format: ClassVar[str] = "pickle"
    keeps_empty: ClassVar[bool] = True

    array_type: worker_pickle.ArrayType = "numpy"

    @property
    def head_bytes(self) -> int:
        return len(worker_pickle.head(0, self.array_type))

    @property
    def record_bytes(self) -> int:
        return worker_pickle.IMAGE_BYTES

    def encoding(self) -> dict[str, Any]:
        return {"array_type": self.array_type}

    def encode(self, batch: Batch) -> tuple[list[Piece], Ints]:
        images = np.ascontiguousarray(batch.values, "<f4")
        return [images.data.cast("B")], np.full(len(images), self.record_bytes)

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        assert shard.labels is not None
        head = worker_pickle.head(len(shard.labels), self.array_type)
        tail = worker_pickle.tail(shard.labels, self.array_type)
        return [output.write_shard(f"{shard.part.stem}.pkl", shard, self.format, head, tail)]
