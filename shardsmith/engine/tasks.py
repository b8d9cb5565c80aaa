"""Cut a plan into tasks: a batch of small parts, or a row range of a large one.

The cuts do not depend on the workers, so a build resumes with any number of them.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shardsmith.core.arrays import Ints, windows
from shardsmith.core.index import Store
from shardsmith.engine.job import Job
from shardsmith.engine.shard import Shard
from shardsmith.engine.sink import Sink

T = TypeVar("T")

# What a worker reads at once. Its memory is a small multiple of this.
BATCH_BYTES = 4 * 2**20
# Small parts share a task of so many batches.
_BATCHES_OF_SMALL_PARTS = 4
# The most that a task writes, and so that a crash can undo.
TASK_BYTES = 256 * 2**20
# But for a file that only one worker can write in place. Sharing it would mean writing it twice.
FILE_BYTES = 4 * 2**30
_FILE_RECORDS = 2**20
PARTS_PER_TASK = 256
_MANY_FILES, _SMALL_FILE_BYTES = 4096, 2**20
# What Python needs to hold a record, beyond its bytes.
_OBJECT_BYTES = 200


@dataclass(frozen=True, slots=True)
class Span:
    """The places ``start`` to ``stop`` of the plan, all in one part, and where their bytes go."""

    part: int
    start: int
    stop: int
    first: int  # the place of ``start`` within the part
    segment: str
    offset: int
    is_whole: bool  # the span is all of its part, so its worker can finish the files
    is_final: bool  # the segment is expected to become a shard without being copied


def output_sizes(job: Job, store: Store) -> Ints:
    """About how many bytes each planned record will take."""
    fixed = job.sink.record_bytes or job.transform.output_bytes
    if fixed is None:
        sizes: Ints = np.add(store.sizes[job.plan.rows], job.sink.record_overhead, dtype=np.int64)
        return sizes
    return np.broadcast_to(np.int64(fixed), len(job.plan.rows))


def weights_of(job: Job, store: Store) -> Ints:
    """About how much memory each planned record takes in a worker."""
    weights: Ints = np.maximum(store.sizes[job.plan.rows], output_sizes(job, store))
    weights += _OBJECT_BYTES
    return weights


def reads_of(store: Store) -> Iterator[tuple[int, int]]:
    """The rows that are read together. Where records grow, that is several batches of output."""
    return windows(np.add(store.sizes, _OBJECT_BYTES, dtype=np.int64), BATCH_BYTES)


def cut_tasks(job: Job, store: Store, weights: Ints, shares_files: bool) -> Iterator[list[Span]]:
    """``shares_files`` says that workers may write to different places of one file."""
    at_most = min(max(len(weights) // 256, 8), 512) if job.transform.is_slow else None
    spans = (
        span
        for part in range(len(job.plan.parts))
        for span in _spans_of(job, store, part, weights, at_most, shares_files)
    )
    return _grouped(spans, weights, at_most)


def longest_first(
    tasks: Callable[[], Iterator[list[Span]]], count: int
) -> tuple[list[int], Iterator[tuple[int, list[Span]]]]:
    """Each task's records, and the numbered tasks with the ``count`` longest at the front.

    A plan often ends with a test set of many clients' size, and the other workers would wait.
    There may be too many tasks to hold, so they are cut a second time.
    """
    lengths: list[int] = []
    longest: list[tuple[int, int, list[Span]]] = []
    for number, spans in enumerate(tasks()):
        lengths.append(spans[-1].stop - spans[0].start)
        push = heapq.heappush if number < count else heapq.heappushpop
        push(longest, (lengths[-1], -number, spans))
    ahead = {-negated: spans for _, negated, spans in sorted(longest, reverse=True)}
    others = (pair for pair in enumerate(tasks()) if pair[0] not in ahead)
    return lengths, itertools.chain(ahead.items(), others)


def _spans_of(
    job: Job, store: Store, part: int, weights: Ints, at_most: int | None, shares_files: bool
) -> Iterator[Span]:
    whole, sink = job.plan.span(part), job.sink
    count, head = whole.stop - whole.start, sink.head_bytes
    if not count:
        yield Span(
            part, whole.start, whole.stop, 0, f"{part}-0", head, is_whole=True, is_final=False
        )
        return
    is_crumbled = _has_many_small_files(sink, weights[whole])
    files = None if is_crumbled else foreseen_files(job, store, whole)
    shared_record_bytes = sink.record_bytes if shares_files else None
    may_be_final = files is not None and not sink.rewrites_records
    for file_first, file_stop in itertools.pairwise(
        [0, count] if files is None else files.tolist()
    ):
        in_file = weights[whole][file_first:file_stop]
        is_small = len(in_file) <= _FILE_RECORDS and in_file.sum() <= FILE_BYTES
        is_kept_whole = is_small and may_be_final and not shared_record_bytes
        for low, high in windows(in_file, FILE_BYTES if is_kept_whole else TASK_BYTES, at_most):
            first = file_first + low
            yield Span(
                part,
                start=whole.start + first,
                stop=whole.start + file_first + high,
                first=first,
                segment=f"{part}-{file_first if shared_record_bytes else first}",
                offset=head + low * (shared_record_bytes or 0),
                is_whole=high - low == count and not is_crumbled,
                is_final=may_be_final and (bool(shared_record_bytes) or high - low == len(in_file)),
            )


def _has_many_small_files(sink: Sink, weights: Ints) -> bool:
    """Those are copied out of a few segments, which costs less than keeping track of each."""
    if len(weights) <= _MANY_FILES:
        return False
    weight = int(weights.sum())
    files = max(
        len(weights) / (sink.max_records or math.inf), weight / (sink.max_bytes or math.inf)
    )
    return files > _MANY_FILES and weight / files < _SMALL_FILE_BYTES


def foreseen_files(job: Job, store: Store, whole: slice) -> Ints | None:
    """Where a part will be cut into files if nothing is skipped. None if only encoding can tell."""
    sink, count = job.sink, whole.stop - whole.start
    if sink.max_bytes is None:
        return sink.cut_by_count(count)
    if job.transform.output_bytes or job.plan.labels is None or not store.has_exact_sizes:
        return None
    sizes = sink.encoded_sizes(store.sizes[job.plan.rows[whole]], job.plan.labels[whole])
    return None if sizes is None else sink.cut_by_bytes(sizes)


def _grouped(spans: Iterable[Span], weights: Ints, at_most: int | None) -> Iterator[list[Span]]:
    return _batched(
        spans,
        lambda span: int(weights[span.start : span.stop].sum()),
        BATCH_BYTES * _BATCHES_OF_SMALL_PARTS,
        lambda first, last: at_most is None or last.stop - first.start <= at_most,
    )


def in_batches(shards: Iterable[Shard]) -> Iterator[list[Shard]]:
    """Small shards share the task that finishes them."""
    return _batched(
        shards, lambda shard: int(shard.sizes.sum()) + _OBJECT_BYTES * len(shard.sizes), BATCH_BYTES
    )


def _batched(
    items: Iterable[T],
    weight_of: Callable[[T], int],
    budget: int,
    may_span: Callable[[T, T], bool] = lambda *_: True,
) -> Iterator[list[T]]:
    """Runs within ``budget``, which one item may exceed, whose first and last ``may_span``."""
    batch: list[T] = []
    weight = 0
    for item in items:
        own = weight_of(item)
        is_full = weight + own > budget or len(batch) == PARTS_PER_TASK
        if batch and (is_full or not may_span(batch[0], item)):
            yield batch
            batch, weight = [], 0
        batch.append(item)
        weight += own
    if batch:
        yield batch
