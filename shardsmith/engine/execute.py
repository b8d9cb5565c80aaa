"""Hand a job's tasks to the workers, and gather what they wrote and what they left out."""

import contextlib
import functools
from collections import deque
from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError, bullets
from shardsmith.core.index import Skipped, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted
from shardsmith.engine.checkpoints import Checkpoint
from shardsmith.engine.disk import sync_file
from shardsmith.engine.job import Job, Written
from shardsmith.engine.reuse import copy_unchanged, renumbered
from shardsmith.engine.staging import Workspace
from shardsmith.engine.tasks import cut_tasks, keeps_all_busy, memory_weights, records_per_batch
from shardsmith.engine.write import MAX_FAULTS, ShardOverflowError, Task, TaskResult, run_task
from shardsmith.transforms.base import Tally

_SYNCED_EARLY_BYTES = 2**20


@dataclass(frozen=True)
class Outcome:
    """What a job wrote and skipped. ``reused`` counts the records that an earlier run finished.

    ``copied`` counts the shards that were taken from an earlier version.
    """

    written: Written
    skipped: list[Skipped]
    reused: int
    copied: int


def bad_items_error(
    source: Source, faults: Sequence[Skipped], is_complete: bool = True
) -> DataError:
    count = ("" if is_complete else "at least ") + counted(len(faults), "bad item")
    return DataError(
        f"{source.path}: has {count}, so nothing was published. Mend or remove what is listed, "
        f"or set on_error to skip.{bullets([f'{each.item}: {each.reason}' for each in faults])}"
    )


def execute(
    job: Job,
    source: Source,
    workspace: Workspace,
    pool: Pool,
    may_skip: bool,
    batch_bytes: int,
    earlier: Sequence[Path],
) -> Outcome:
    """Write a job's shards into the workspace. The source's store must be ready to read.

    ``earlier`` are the folders in which to look for the shards that are unchanged.
    """
    plan, store = job.plan, source.store
    copied = copy_unchanged(job, earlier, workspace.dataset)
    run = functools.partial(_run, job, store, workspace, pool, may_skip, batch_bytes, copied)
    try:
        results, fault_count = _gather(run(cuts_ahead=not may_skip), may_skip)
    except ShardOverflowError:
        results, fault_count = _gather(run(cuts_ahead=False), may_skip)
    checkpoints = [each for result in sorted(results) for each in result.checkpoints]
    rejected = [
        (Skipped(store.name(int(plan.rows[position])), reason), is_fault)
        for position, reason, is_fault in _rejections(checkpoints)
    ]
    if fault_count:
        faults = [item for item, is_fault in rejected if is_fault]
        raise bad_items_error(source, faults, is_complete=fault_count < MAX_FAULTS)
    if rejected and len(rejected) == len(plan.rows):
        first = rejected[0][0]
        raise DataError(
            f"{source.path}: every record was skipped, so nothing was published. "
            f"The first, {first.item}: {first.reason}"
        )
    dropped = np.array([position for position, *_ in _rejections(checkpoints)], np.int64)
    ends = [(each.position, each.files) for each in checkpoints if each.is_finished]
    ends += [(int(plan.bounds[part + 1]), files) for part, files in copied.items()]
    files = [file for _, own in sorted(ends, key=lambda end: end[0]) for file in own]
    if job.keys is not None and job.output.has_series:
        files = list(renumbered(job, workspace.dataset, files))
    written = Written(files, plan.without(dropped), plan.rows[dropped], _tally(checkpoints, store))
    reused = sum(each.reused for each in results)
    return Outcome(written, [item for item, _ in rejected], reused, len(copied))


def _gather(
    finished: Generator[TaskResult, None, None], may_skip: bool
) -> tuple[list[TaskResult], int]:
    """Return the results, and how many faults fail the build. Stop once there are many."""
    results, fault_count = [], 0
    with contextlib.closing(finished):
        for result in finished:
            results.append(result)
            if not may_skip:
                fault_count += sum(is_fault for *_, is_fault in _rejections(result.checkpoints))
            if fault_count >= MAX_FAULTS:
                break
    return results, fault_count


def _run(
    job: Job,
    store: Store,
    workspace: Workspace,
    pool: Pool,
    may_skip: bool,
    batch_bytes: int,
    done: Container[int],
    cuts_ahead: bool,
) -> Generator[TaskResult, None, None]:
    """Run the tasks, longest first: a plan often ends with a test set of many clients' size."""
    plan, weights = job.plan, memory_weights(job, store)
    tasks = cut_tasks(job, store, cuts_ahead, batch_bytes, done)
    lengths = [runs[-1].stop - runs[0].start for runs in tasks]

    def task(number: int) -> Task:
        span = slice(tasks[number][0].start, tasks[number][-1].stop)
        return Task(
            number,
            tasks[number],
            store.take(plan.rows[span]),
            plan.rows[span],
            plan.rows[span] if job.keys is None else job.keys[plan.rows[span]],
            None if plan.labels is None else plan.labels[span],
            weights[span],
            job.transform,
            job.output.for_rows(plan.rows[span]),
            workspace,
            batch_bytes,
            records_per_batch(job),
            may_skip,
        )

    waiting = deque(sorted(range(len(tasks)), key=lambda number: -lengths[number]))
    # A slow task that is a large share of the job may leave the other workers idle. Then this
    # process writes it, and all workers feed it, at the cost of sending every result here.
    large = max(len(plan.rows) / (4 * pool.workers), records_per_batch(job) or 0)
    while job.transform.is_slow and waiting and lengths[waiting[0]] > large:
        if pool.is_local and keeps_all_busy([lengths[each] for each in waiting], pool.workers):
            break
        yield run_task(task(waiting.popleft()), pool)
    counts = [lengths[number] for number in waiting]
    with contextlib.closing(
        pool.map(run_task, map(task, waiting), counts, "writing", " records")
    ) as results:
        for result in results:
            # This process has time to wait for the disk. One sync flushes its cache for all files.
            if large_files := [file for file in result.files if file.bytes >= _SYNCED_EARLY_BYTES]:
                sync_file(workspace.dataset / large_files[-1].path)
            yield result


def _rejections(checkpoints: Iterable[Checkpoint]) -> Iterator[tuple[int, str, bool]]:
    return (each for checkpoint in checkpoints for each in checkpoint.rejected)


def _tally(checkpoints: Iterable[Checkpoint], store: Store) -> dict[str, Tally]:
    merged: dict[str, tuple[int, int]] = {}
    for text, (count, row) in (pair for each in checkpoints for pair in each.remarks.items()):
        total, first = merged.get(text, (0, row))
        merged[text] = (total + count, min(first, row))
    return {text: Tally(count, store.name(row)) for text, (count, row) in sorted(merged.items())}
