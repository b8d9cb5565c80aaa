"""What a job will write, from its plan alone."""

from collections import Counter
from pathlib import Path

from shardsmith.core.arrays import Ints
from shardsmith.core.index import Source, Store
from shardsmith.engine.job import Job
from shardsmith.engine.summary import DatasetSummary, count_clients
from shardsmith.engine.tasks import cut_tasks, foreseen_files, output_sizes, weights_of


def estimate(folder: Path, job: Job, source: Source) -> DatasetSummary:
    plan, sink, sizes = job.plan, job.sink, output_sizes(job, source.store)
    splits: Counter[str] = Counter()
    files = 0
    for number, part in enumerate(plan.parts):
        held = sizes[plan.span(number)]
        splits[part.split] += len(held)
        files += len(held) if sink.is_loose else _file_count(job, source.store, number, held)
    return DatasetSummary(
        folder,
        sink.format,
        dict(+splits),
        clients=count_clients(part.client for part in plan.parts),
        files=files,
        bytes=int(sizes.sum()),
        skipped=len(source.rejected),
    )


def _file_count(job: Job, store: Store, part: int, sizes: Ints) -> int:
    if not len(sizes):
        return int(job.sink.keeps_empty)
    files = foreseen_files(job, store, job.plan.span(part))
    return len(job.sink.cut_by_bytes(sizes) if files is None else files) - 1


def scratch_bytes(job: Job, store: Store, shares_files: bool) -> int:
    """The output, and once more the records that wait in segments to be copied into it."""
    tasks = cut_tasks(job, store, weights_of(job, store), shares_files)
    sizes = output_sizes(job, store)
    copied = (span for spans in tasks for span in spans if not (span.is_final or span.is_whole))
    return int(sizes.sum() + sum(sizes[span.start : span.stop].sum() for span in copied))
