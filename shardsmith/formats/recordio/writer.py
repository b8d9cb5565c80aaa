"""RecordIO: STEM.rec and STEM.idx, with keys from 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, distinct
from shardsmith.core.errors import located
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.formats.recordio import codec as recordio
from shardsmith.sidecars.manifest import FileEntry

_ID_BYTES = recordio.ID_OFFSET + np.arange(8)


@dataclass(frozen=True, kw_only=True)
class RecordIOSink(Sink):
    """Takes encoded images. For the ``insightface`` layout, order them by label."""

    format: ClassVar[str] = "recordio"
    takes_views: ClassVar[bool] = True
    record_overhead: ClassVar[int] = recordio.HEAD.itemsize + 3

    layout: Literal["fedfr", "insightface", "plain"] = "fedfr"
    # FedFR's pretraining files repeat the last image in record 0.
    repeats_last: bool = False

    def encoding(self) -> dict[str, Any]:
        return {"layout": self.layout}

    def encode(self, batch: Batch) -> tuple[list[Piece], Ints]:
        assert batch.labels is not None
        keys = np.arange(len(batch.rows)) + batch.first + 1
        records, sizes = recordio.frame_images(batch.values, batch.labels, keys)
        return [records], sizes

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        name, count = f"{shard.part.stem}.rec", len(shard.sizes)
        with located(name):
            trailing = self._bookkeeping(shard)
        tail = b"".join(trailing.values())
        if shard.is_as_planned:
            records = output.write_shard(name, shard, self.format, tail=tail)
        else:
            records = output.write(name, _renumbered(shard, tail), self.format, shard.part, count)
        keys = np.r_[1 : count + 1, np.array(list(trailing), np.int64)]
        offsets = boundaries(np.r_[shard.sizes, np.array([*map(len, trailing.values())], np.int64)])
        lines = recordio.index_lines(keys, offsets[:-1])
        return [
            records,
            output.write(f"{shard.part.stem}.idx", lines, "recordio-index", shard.part),
        ]

    def _bookkeeping(self, shard: Shard) -> dict[int, bytes]:
        """The records that follow the images, by key."""
        assert shard.labels is not None
        end = len(shard.labels) + 1
        if self.layout == "plain":
            return {}
        if self.layout == "insightface":
            runs = [1, *(np.flatnonzero(np.diff(shard.labels)) + 2).tolist(), end]
            labels = {end + n: [runs[n], runs[n + 1]] for n in range(len(runs) - 1)}
            labels[0] = [end, end + len(labels)]
            return {k: recordio.frame(recordio.pack_header(v, k)) for k, v in labels.items()}
        head = [end, len(distinct(shard.labels))]
        if shard.part.first_identity is not None:
            head.append(shard.part.first_identity)
        payload = _last_image(shard) if self.repeats_last else b""
        return {0: recordio.frame(recordio.pack_header(head) + payload)}


def _last_image(shard: Shard) -> bytes:
    extent, size = shard.extents[-1], int(shard.sizes[-1])
    with extent.path.open("rb") as file:
        file.seek(extent.offset + extent.length - size)
        return recordio.payload_of(file.read(size))


def _renumbered(shard: Shard, tail: bytes) -> Iterator[Piece]:
    """Records were skipped after their followers had been encoded, so the ids must close up."""
    for first, bounds, records in shard.batches():
        ids = np.arange(first + 1, first + len(bounds), dtype="<u8").view(np.uint8).reshape(-1, 8)
        np.frombuffer(records, np.uint8)[bounds[:-1, None] + _ID_BYTES] = ids
        yield records
    yield tail
