"""Drive the workers through one job: encode every span, then finish the shards that remain."""

import contextlib
import functools
import heapq
import operator
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, bullets
from shardsmith.core.index import Skipped, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted
from shardsmith.core.sequences import Compressed
from shardsmith.engine.disk import Flusher
from shardsmith.engine.job import Job, Tally, Written
from shardsmith.engine.plan import Plan
from shardsmith.engine.receipts import Encoded, Receipt, Workspace
from shardsmith.engine.settle import settle
from shardsmith.engine.tasks import Span, cut_tasks, in_batches, longest_first, weights_of
from shardsmith.engine.work import EncodeTask, FinishTask
from shardsmith.sidecars.manifest import FileEntry

# Enough to show what is wrong with a source, without decoding all of a bad one.
_FAULTS_AT_MOST = 1000

_run = operator.methodcaller("run")


class Writing(NamedTuple):
    """A job, and where and how it is written."""

    job: Job
    source: Source
    store: Store  # the source's, ready to read
    workspace: Workspace
    flusher: Flusher
    may_skip: bool
    hashes_source: bool


@dataclass(frozen=True)
class Outcome:
    """``reused`` counts the records whose work an earlier run had finished."""

    written: Written
    skipped: list[Skipped]
    reused: int
    hashed: bytes  # as `Store.read` left it


def refuse(source: Source, faults: Sequence[Skipped], is_complete: bool = True) -> DataError:
    count = ("" if is_complete else "at least ") + counted(len(faults), "bad item")
    return DataError(
        f"{source.path}: has {count}, so nothing was published. Mend or remove what is listed, "
        f"or set on_error to skip.{bullets([f'{each.item}: {each.reason}' for each in faults])}"
    )


def write_job(writing: Writing, pool: Pool) -> Outcome:
    """Write a job's shards into the workspace."""
    job, early, late = writing.job, _Files(), _Files()
    receipts, skipped, reused = _encode(writing, pool, early)
    dropped = np.array([place for each in receipts for place, *_ in each.rejected], np.int64)
    kept = job.plan.without(dropped)
    finishing = functools.partial(_finish_tasks, job, kept, receipts, writing.workspace)
    sizes = [sum(int(shard.sizes.sum()) for shard in task.shards) for task in finishing()]
    results = pool.map(_run, finishing(), sizes, "finishing", "B", writing.flusher)
    with contextlib.closing(results):
        for receipt in results:
            late.take_from(receipt)
    tallies = _tallies(receipts, writing.store)
    written = Written(early.merged(late), kept, job.plan.rows[dropped], tallies)
    return Outcome(written, skipped, reused, b"".join(each.hashed for each in receipts))


class _Files:
    """Finished files, by ascending part."""

    def __init__(self) -> None:
        self._parts, self._entries = array("i"), Compressed(FileEntry)

    def take_from(self, receipt: Receipt) -> None:
        self._parts.extend(part for part, _ in receipt.files)
        self._entries.extend(file for _, file in receipt.files)
        receipt.files.clear()

    def merged(self, other: "_Files") -> Compressed[FileEntry]:
        if not (self._entries and other._entries):
            return self._entries or other._entries
        numbered = (zip(each._parts, each._entries, strict=True) for each in (self, other))
        in_order = heapq.merge(*numbered, key=operator.itemgetter(0))
        return Compressed(FileEntry, (file for _, file in in_order))


def _encode(
    writing: Writing, pool: Pool, files: _Files
) -> tuple[list[Receipt], list[Skipped], int]:
    """Each task's receipt, the items left out, and how many records an earlier run had done."""
    job, store = writing.job, writing.store
    weights = weights_of(job, store)
    tasks = functools.partial(cut_tasks, job, store, weights, pool.is_local)
    counts, ordered = longest_first(tasks, pool.workers - 1)
    sliced = ((number, _slice(writing, weights, spans)) for number, spans in ordered)
    receipts: list[Receipt] = []
    skipped: list[Skipped] = []
    faults: list[Skipped] = []
    results = pool.map_numbered(_run, sliced, counts, "writing", " records", writing.flusher)
    with contextlib.closing(results):
        for receipt in results:
            files.take_from(receipt)
            receipts.append(receipt)
            for place, reason, is_fault in receipt.rejected:
                item = Skipped(store.name(int(job.plan.rows[place])), reason)
                (faults if is_fault and not writing.may_skip else skipped).append(item)
            if len(faults) >= _FAULTS_AT_MOST:
                break
    if faults:
        raise refuse(writing.source, faults, is_complete=len(receipts) == len(counts))
    reused = sum(count for count, each in zip(counts, receipts, strict=True) if each.is_reused)
    return receipts, skipped, reused


def _slice(writing: Writing, weights: Ints, spans: list[Span]) -> EncodeTask:
    places, plan = slice(spans[0].start, spans[-1].stop), writing.job.plan
    return EncodeTask(
        writing.workspace,
        spans,
        [plan.parts[span.part] for span in spans],
        writing.store.take(plan.rows[places]),
        plan.rows[places],
        None if plan.labels is None else plan.labels[places],
        weights[places],
        writing.job.transform,
        writing.job.sink,
        writing.hashes_source,
    )


def _finish_tasks(
    job: Job, kept: Plan, receipts: Sequence[Receipt], workspace: Workspace
) -> Iterator[FinishTask]:
    """For the parts that no one task held whole."""
    encoded: defaultdict[int, list[Encoded]] = defaultdict(list)
    for each in (each for receipt in receipts for each in receipt.encoded):
        encoded[each.part].append(each)
    for part, pieces in encoded.items():
        span = kept.span(part)
        shards = settle(
            job.sink,
            kept.parts[part],
            pieces,
            workspace.segments,
            rows=kept.rows[span],
            labels=None if kept.labels is None else kept.labels[span],
            is_complete=span.stop - span.start == len(job.plan.rows[job.plan.span(part)]),
        )
        yield from (FinishTask(workspace, part, some, job.sink) for some in in_batches(shards))


def _tallies(receipts: Sequence[Receipt], store: Store) -> dict[str, Tally]:
    merged: dict[str, tuple[int, int]] = {}
    for text, (count, row) in (pair for each in receipts for pair in each.remarks.items()):
        total, first = merged.get(text, (0, row))
        merged[text] = (total + count, min(first, row))
    return {text: Tally(count, store.name(row)) for text, (count, row) in sorted(merged.items())}
