"""RecordIO: STEM.rec and STEM.idx, with keys from 1."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, distinct
from shardsmith.core.errors import located
from shardsmith.core.plan import Part
from shardsmith.formats.recordio import codec as recordio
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
class RecordIOOutput(Output):
    """Takes encoded images."""

    format: ClassVar[str] = "recordio"
    takes: ClassVar[frozenset[str]] = Output.takes | {"layout"}
    record_overhead: ClassVar[int] = recordio.HEAD.itemsize + 3

    layout: Literal["fedfr", "insightface", "plain"] = "fedfr"
    # FedFR's pretraining files repeat the last image in record 0.
    repeats_last: bool = False

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        return cls(layout=request.settings.layout)

    @property
    def sorts_by_label(self) -> bool:
        return self.layout == "insightface"

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.stem}.rec"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _RecordIOWriter(shard, self)

    def encoding(self) -> dict[str, Any]:
        return {"layout": self.layout}


class _RecordIOWriter(ShardWriter):
    def __init__(self, shard: ShardTarget, output: RecordIOOutput) -> None:
        self._part, self._output = shard.part, output
        self._file = OutputFile(shard.folder, shard.name)
        self._labels: list[Ints] = []
        self._sizes: list[Ints] = []
        self._next_key, self._last_image = 1, b""

    def write(self, batch: RecordBatch) -> None:
        assert batch.labels is not None
        keys = np.arange(len(batch)) + self._next_key
        records, sizes = recordio.frame_images(batch.values, batch.labels, keys)
        self._file.write([records])
        self._labels.append(batch.labels)
        self._sizes.append(sizes)
        self._next_key += len(batch)
        self._last_image = bytes(batch.values[-1])

    def close(self) -> list[FileEntry]:
        with located(self._file.name):
            headers = self._header_records(np.concatenate(self._labels))
        self._file.write(headers.values())
        keys = np.r_[1 : self._next_key, np.array(list(headers), np.int64)]
        sizes = np.concatenate([*self._sizes, np.array([*map(len, headers.values())], np.int64)])
        index = OutputFile(self._file.folder, f"{self._part.stem}.idx")
        index.write(recordio.index_lines(keys, boundaries(sizes)[:-1]))
        return [
            self._file.entry(RecordIOOutput.format, self._part, self._next_key - 1),
            index.entry("recordio-index", self._part),
        ]

    def _header_records(self, labels: Ints) -> dict[int, bytes]:
        """Return the records that the layout puts after the images, by key."""
        end = self._next_key
        if self._output.layout == "plain":
            return {}
        if self._output.layout == "insightface":
            starts = [1, *(np.flatnonzero(np.diff(labels)) + 2).tolist(), end]
            ranges = {end + n: starts[n : n + 2] for n in range(len(starts) - 1)}
            ranges[0] = [end, end + len(ranges)]
            return {k: recordio.frame(recordio.pack_header(v, k)) for k, v in ranges.items()}
        counts = [end, len(distinct(labels))]
        if self._part.first_identity is not None:
            counts.append(self._part.first_identity)
        payload = self._last_image if self._output.repeats_last else b""
        return {0: recordio.frame(recordio.pack_header(counts) + payload)}
