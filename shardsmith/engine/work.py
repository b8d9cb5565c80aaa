"""What a worker does. A task is a pure function of its slice of the plan, so it can be retried."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from shardsmith.core.arrays import Ints, windows
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest_after
from shardsmith.core.index import Rejection, Store
from shardsmith.core.parallel import tick
from shardsmith.engine import tasks
from shardsmith.engine.disk import start_writeback, write_pieces
from shardsmith.engine.plan import Part
from shardsmith.engine.receipts import Encoded, Receipt, Workspace
from shardsmith.engine.settle import settle
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.engine.tasks import Span
from shardsmith.transforms.base import Transform


@dataclass(frozen=True)
class EncodeTask:
    """Consecutive spans. The store and the arrays hold their records alone."""

    workspace: Workspace
    spans: Sequence[Span]
    parts: Sequence[Part]
    store: Store
    rows: Ints
    labels: Ints | None
    weights: Ints
    transform: Transform
    sink: Sink
    hashes_source: bool

    def run(self) -> Receipt:
        name = f"encode-{self.spans[0].part}-{self.spans[0].start}-{self.spans[-1].stop}"
        return self.workspace.once(name, _Encoding(self).run)


@dataclass(frozen=True)
class FinishTask:
    """Consecutive shards of a part whose records several tasks encoded."""

    workspace: Workspace
    part: int
    shards: Sequence[Shard]
    sink: Sink

    def run(self) -> Receipt:
        # Redone tasks may have skipped other records, so the name says which ones the shards hold.
        content, first = xxhash.xxh3_64(), self.shards[0]
        for array in (array for shard in self.shards for array in (shard.rows, shard.sizes)):
            content.update(np.ascontiguousarray(array).data)
        name = f"finish-{self.part}-{first.number}-{first.count}-{content.hexdigest()}"
        return self.workspace.once(name, self._finish)

    def _finish(self) -> Receipt:
        output = Output(self.workspace.dataset)
        files = (file for shard in self.shards for file in self.sink.finish(shard, output))
        return Receipt([(self.part, file) for file in files])


@dataclass
class _Segment:
    """The bytes of one span, as they grow."""

    span: Span
    path: Path
    sizes: list[Ints] = field(default_factory=list)
    length: int = 0
    hasher: xxhash.xxh3_128 = field(default_factory=xxhash.xxh3_128)

    @property
    def begins_file(self) -> bool:
        return self.span.is_final and not self.span.offset

    @property
    def is_hashed(self) -> bool:
        """If not, only the finished files are."""
        return self.begins_file or not self.span.is_whole

    def append(self, pieces: Sequence[Piece], sizes: Ints) -> None:
        offset, length = self.span.offset + self.length, int(sizes.sum())
        # Never truncated: other workers may be writing elsewhere in it.
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            written = write_pieces(descriptor, pieces, offset)
            assert written == length, "the sink's sizes are not those of its bytes"
            if self.span.is_final:
                start_writeback(descriptor, offset, length)
        finally:
            os.close(descriptor)
        if self.is_hashed:
            for piece in pieces:
                self.hasher.update(piece)
        self.sizes.append(sizes)
        self.length += length

    def encoded(self, tail: bytes) -> Encoded:
        span = self.span
        digests = (
            digest_after(self.hasher, each) if self.is_hashed else "" for each in (b"", tail)
        )
        sizes = np.concatenate([np.zeros(0, np.int64), *self.sizes]).astype(np.int32)
        return Encoded(span.part, span.segment, span.offset, sizes, *digests)


class _Encoding:
    """One run of an `EncodeTask`."""

    def __init__(self, task: EncodeTask) -> None:
        self.task, self.receipt = task, Receipt()
        self.is_lasting = True
        self.base = task.spans[0].start
        self.is_kept = np.ones(len(task.rows), bool)
        self.segments = [
            _Segment(span, task.workspace.segments / span.segment) for span in task.spans
        ]

    def run(self) -> Receipt:
        task = self.task
        hashed = self.receipt.hashed if task.hashes_source else None
        may_lend = task.transform.may_borrow(task.sink.takes_views)
        for start, stop in tasks.reads_of(task.store):
            payloads = task.store.take(np.arange(start, stop)).read(hashed, may_lend)
            for low, high in windows(task.weights[start:stop], tasks.BATCH_BYTES):
                self._write(start + low, start + high, payloads[low:high])
        for segment, part in zip(self.segments, task.parts, strict=True):
            self._close(segment, part)
        return replace(self.receipt, is_lasting=self.is_lasting)

    def _write(self, start: int, stop: int, payloads: Sequence[Any]) -> None:
        values = self.task.transform(payloads, self.task.rows[start:stop], self._remark)
        self._reject(start, values)
        for segment in self.segments:
            low = max(segment.span.start - self.base, start)
            high = min(segment.span.stop - self.base, stop)
            if low < high:
                self._append(segment, low, values[low - start : high - start])
        tick(stop - start)

    def _remark(self, row: int, text: str) -> None:
        count, first = self.receipt.remarks.get(text, (0, row))
        self.receipt.remarks[text] = (count + 1, min(first, row))

    def _reject(self, start: int, values: Sequence[Any]) -> None:
        if isinstance(values, np.ndarray) or Rejection not in set(map(type, values)):
            return
        for place, value in enumerate(values, start):
            if isinstance(value, Rejection):
                self.is_kept[place] = False
                self.is_lasting &= not value.may_pass
                self.receipt.rejected.append((self.base + place, value.reason, value.is_fault))

    def _kept(self, low: int, high: int) -> tuple[Ints, Ints | None]:
        is_kept, labels = self.is_kept[low:high], self.task.labels
        rows = self.task.rows[low:high][is_kept]
        return rows, None if labels is None else labels[low:high][is_kept]

    def _append(self, segment: _Segment, low: int, values: Sequence[Any]) -> None:
        span = segment.span
        rows, labels = self._kept(low, low + len(values))
        if len(rows) < len(values):
            values = [value for value in values if not isinstance(value, Rejection)]
        if not len(rows):
            return
        first = span.first + self.base + low - span.start
        sink = self.task.sink
        pieces, sizes = sink.encode(Batch(values, labels, rows, first))
        # A record of another size would overwrite its neighbour's in a shared file.
        assert sink.record_bytes is None or (sizes == sink.record_bytes).all()
        if sizes.max() >= 2**31:  # receipts hold sizes in 32 bits
            raise DataError(f"a record would take {sizes.max():,} bytes, over 2 GiB. Shrink it.")
        segment.append(pieces, sizes)

    def _close(self, segment: _Segment, part: Part) -> None:
        span, sink, workspace = segment.span, self.task.sink, self.task.workspace
        encoded = segment.encoded(sink.tail)
        if not span.is_whole:
            self.receipt.encoded.append(encoded)
            return
        rows, labels = self._kept(span.start - self.base, span.stop - self.base)
        is_complete = len(rows) == span.stop - span.start
        output = Output(workspace.dataset, segment.hasher if segment.begins_file else None)
        for shard in settle(sink, part, [encoded], workspace.segments, rows, labels, is_complete):
            files = sink.finish(shard, output)
            self.receipt.files.extend((span.part, file) for file in files)
        segment.path.unlink(missing_ok=True)
