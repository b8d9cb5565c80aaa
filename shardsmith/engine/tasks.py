"""Cut a plan into tasks. The cuts do not depend on the workers, so any number of them can resume.

A *run* is a stretch of one part that is written in order, by one writer after another. Where it is
certain which records each shard will hold, every shard is a run of its own. Where skips or
re-encoding can move the boundaries, the whole part is one run. A *task* is one large run, or
several small ones.
"""

import heapq
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints, windows
from shardsmith.core.index import Store
from shardsmith.core.plan import Part, Plan
from shardsmith.engine.job import Job
from shardsmith.formats.writer import Output

# Small runs share a task, up to so many of them and so many batches.
_RUNS_PER_TASK = 256
_BATCHES_PER_TASK = 4
# What Python needs to hold a record, beyond its bytes.
_OBJECT_BYTES = 200
# How much more than an even share of the records the busiest worker may get.
_UNEVENNESS = 1.1


@dataclass(frozen=True, slots=True)
class Run:
    """The positions ``start`` to ``stop`` of the plan, from shard ``first_shard`` of a part on."""

    part: Part
    start: int
    stop: int
    first_shard: int
    part_shards: int  # how many shards the part is expected to have
    is_whole_part: bool


def record_sizes(job: Job, store: Store) -> Ints:
    """Return about how many bytes each planned record will take in its shard."""
    rows, fixed = job.plan.rows, job.transform.output_bytes
    lengths = store.sizes[rows] if fixed is None else np.full(len(rows), fixed)
    return job.output.record_sizes(lengths, job.plan.labels)


def memory_weights(job: Job, store: Store) -> Ints:
    """Return about how much memory each planned record takes in a worker."""
    weights: Ints = np.maximum(
        store.sizes[job.plan.rows], job.transform.output_bytes or 0, dtype=np.int64
    )
    weights += _OBJECT_BYTES
    return weights


def shard_bounds(output: Output, sizes: Ints) -> list[int]:
    """Return where a part with records of these sizes is cut into shards, from 0 to its end."""
    if not len(sizes):
        return [0, 0] if output.keeps_empty else [0]
    if output.max_bytes is None:
        return [*range(0, len(sizes), output.max_records or len(sizes)), len(sizes)]
    room = output.max_bytes - output.shard_overhead
    return [0, *(stop for _, stop in windows(sizes, room, output.max_records))]


def records_per_batch(job: Job) -> int | None:
    """Return the most records in a batch: few where each is slow, so that all workers have some."""
    return min(max(len(job.plan.rows) // 256, 8), 512) if job.transform.is_slow else None


def keeps_all_busy(lengths: Sequence[int], workers: int) -> bool:
    """Return whether workers that take tasks of these lengths in turn finish about together."""
    loads = [0] * workers
    for length in lengths:
        heapq.heapreplace(loads, loads[0] + length)
    return max(loads) * workers <= _UNEVENNESS * sum(loads)


def first_shards(plan: Plan) -> list[int]:
    """Return each part's first shard number: 0, but for the further pieces of one part."""
    starts: dict[Part, int] = {}
    bounds = zip(plan.parts, plan.bounds.tolist(), strict=False)
    return [start - starts.setdefault(part, start) for part, start in bounds]


def cut_tasks(
    job: Job, store: Store, cuts_ahead: bool, batch_bytes: int, done: Container[int] = ()
) -> list[list[Run]]:
    """Return the runs of each task, in plan order, for the parts that are not ``done``.

    Without ``cuts_ahead``, a run is a part.
    """
    weights, at_most = memory_weights(job, store), records_per_batch(job)
    tasks: list[list[Run]] = []
    weight = 0
    for run in _runs(job, store, cuts_ahead, done):
        own = int(weights[run.start : run.stop].sum())
        if (
            not tasks
            or tasks[-1][-1].stop != run.start
            or len(tasks[-1]) == _RUNS_PER_TASK
            or weight + own > _BATCHES_PER_TASK * batch_bytes
            or (at_most and run.stop - tasks[-1][0].start > at_most)
        ):
            tasks.append([])
            weight = 0
        tasks[-1].append(run)
        weight += own
    return tasks


def _runs(job: Job, store: Store, cuts_ahead: bool, done: Container[int]) -> Iterator[Run]:
    sizes = record_sizes(job, store)
    are_sizes_exact = store.has_exact_sizes and job.transform.output_bytes is None
    are_bounds_certain = (
        cuts_ahead
        and not job.transform.may_drop
        and (job.output.max_bytes is None or are_sizes_exact)
    )
    for number, (part, first) in enumerate(
        zip(job.plan.parts, first_shards(job.plan), strict=True)
    ):
        if number in done:
            continue
        span = job.plan.span(number)
        bounds = shard_bounds(job.output, sizes[span])
        shards = len(bounds) - 1
        if are_bounds_certain and shards > 1:
            for shard, (low, high) in enumerate(itertools.pairwise(bounds), first):
                yield Run(part, span.start + low, span.start + high, shard, shards, False)
        else:
            yield Run(part, span.start, span.stop, first, shards, True)
