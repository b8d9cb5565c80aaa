"""Drive the workers through one job: encode every span, then finish the shards that remain."""

import contextlib
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.build.engine.disk import flushing
from shardsmith.build.engine.job import Job, Tally, Written
from shardsmith.build.engine.plan import Plan
from shardsmith.build.engine.receipts import Encoded, Receipt, Workspace
from shardsmith.build.engine.settle import settle
from shardsmith.build.engine.tasks import Span, cut_tasks, weights_of
from shardsmith.build.engine.work import EncodeTask, FinishTask
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, bullets
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted
from shardsmith.core.source import Skipped, Source, Store

# Enough to show what is wrong with a source, without decoding all of a bad one.
_FAULTS_AT_MOST = 1000

_run = operator.methodcaller("run")


@dataclass(frozen=True)
class Outcome:
    """``reused`` counts the records whose work an earlier run had finished."""

    written: Written
    skipped: list[Skipped]
    reused: int


def refuse(source: Source, faults: Sequence[Skipped], is_complete: bool = True) -> DataError:
    count = ("" if is_complete else "at least ") + counted(len(faults), "bad item")
    return DataError(
        f"{source.path}: has {count}, so nothing was published. Mend or remove what is listed, "
        f"or set on_error to skip.{bullets([f'{each.item}: {each.reason}' for each in faults])}"
    )


def write_job(
    job: Job, source: Source, store: Store, workspace: Workspace, pool: Pool, may_skip: bool
) -> Outcome:
    """Write a job's shards into the workspace. ``store`` is the source's, ready to read."""
    receipts, skipped, reused = _encode(job, source, store, workspace, pool, may_skip)
    dropped = np.array([place for each in receipts for place, *_ in each.rejected], np.int64)
    kept = _without(job.plan, dropped)
    finishing = list(_finish_tasks(job, kept, receipts, workspace))
    for receipt in receipts:
        receipt.encoded.clear()  # the shards hold every record's size now
    sizes = [int(task.shard.sizes.sum()) for task in finishing]
    finished = list(pool.map(_run, finishing, sizes, "finishing"))
    numbered = [pair for receipt in (*receipts, *finished) for pair in receipt.files]
    files = [file for _, file in sorted(numbered, key=operator.itemgetter(0))]
    written = Written(files, kept, job.plan.rows[dropped], _tallies(receipts, store))
    return Outcome(written, skipped, reused)


def _encode(
    job: Job, source: Source, store: Store, workspace: Workspace, pool: Pool, may_skip: bool
) -> tuple[list[Receipt], list[Skipped], int]:
    """Each task's receipt, the items left out, and how many records an earlier run had done."""
    weights = weights_of(job, store)
    tasks = cut_tasks(job, store, weights, pool.is_local)
    counts = [spans[-1].stop - spans[0].start for spans in tasks]
    sliced = (_slice(job, store, workspace, weights, spans) for spans in tasks)
    receipts: list[Receipt] = []
    skipped: list[Skipped] = []
    faults: list[Skipped] = []
    results = pool.map(_run, sliced, counts, "writing", " records")
    with flushing(workspace.root) as flush, contextlib.closing(results):
        for receipt in results:
            flush()
            receipts.append(receipt)
            for place, reason, is_fault in receipt.rejected:
                item = Skipped(store.name(int(job.plan.rows[place])), reason)
                (faults if is_fault and not may_skip else skipped).append(item)
            if len(faults) >= _FAULTS_AT_MOST:
                break
    if faults:
        raise refuse(source, faults, is_complete=len(receipts) == len(tasks))
    reused = sum(count for count, each in zip(counts, receipts, strict=True) if each.is_reused)
    return receipts, skipped, reused


def _slice(
    job: Job, store: Store, workspace: Workspace, weights: Ints, spans: list[Span]
) -> EncodeTask:
    places, plan = slice(spans[0].start, spans[-1].stop), job.plan
    return EncodeTask(
        workspace,
        spans,
        [plan.parts[span.part] for span in spans],
        store.take(plan.rows[places]),
        plan.rows[places],
        None if plan.labels is None else plan.labels[places],
        weights[places],
        job.transform,
        job.sink,
    )


def _without(plan: Plan, places: Ints) -> Plan:
    if not len(places):
        return plan
    labels = None if plan.labels is None else np.delete(plan.labels, places)
    bounds = plan.bounds - np.searchsorted(places, plan.bounds)
    return Plan(plan.parts, np.delete(plan.rows, places), bounds, labels)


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
        yield from (FinishTask(workspace, part, shard, job.sink) for shard in shards)


def _tallies(receipts: Sequence[Receipt], store: Store) -> dict[str, Tally]:
    merged: dict[str, tuple[int, int]] = {}
    for text, (count, row) in (pair for each in receipts for pair in each.remarks.items()):
        total, first = merged.get(text, (0, row))
        merged[text] = (total + count, min(first, row))
    return {text: Tally(count, store.name(row)) for text, (count, row) in sorted(merged.items())}
