"""Worker pickles: STEM.pkl holds the images and the labels."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.plan import Part
from shardsmith.formats.worker_pickle import codec as worker_pickle
from shardsmith.formats.writer import Output, OutputFile, RecordBatch, ShardTarget, ShardWriter
from shardsmith.sidecars.manifest import FileEntry


@dataclass(frozen=True, kw_only=True)
class WorkerPickleOutput(Output):
    """Takes float32 arrays of 3 x 32 x 32."""

    format: ClassVar[str] = "pickle"
    keeps_empty: ClassVar[bool] = True

    array_type: worker_pickle.ArrayType = "numpy"

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.stem}.pkl"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _PickleWriter(shard, self.array_type)

    def encoding(self) -> dict[str, Any]:
        return {"array_type": self.array_type}


class _PickleWriter(ShardWriter):
    def __init__(self, shard: ShardTarget, array_type: worker_pickle.ArrayType) -> None:
        self._part, self._array_type = shard.part, array_type
        self._file = OutputFile(shard.folder, shard.name)
        self._file.write([worker_pickle.head(shard.planned_records, array_type)])
        self._labels: list[Ints] = [np.zeros(0, np.int64)]

    def write(self, batch: RecordBatch) -> None:
        assert batch.labels is not None
        self._file.write([np.ascontiguousarray(batch.values, "<f4").data.cast("B")])
        self._labels.append(batch.labels)

    def close(self) -> list[FileEntry]:
        labels = np.concatenate(self._labels)
        self._file.write([worker_pickle.tail(labels, self._array_type)])
        self._file.correct_header(worker_pickle.head(len(labels), self._array_type))
        return [self._file.entry(WorkerPickleOutput.format, self._part, len(labels))]
