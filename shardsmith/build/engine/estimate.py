"""What a job will write, from its plan alone."""

import math
from collections import Counter
from pathlib import Path

from shardsmith.build.engine.job import Job
from shardsmith.build.engine.summary import DatasetSummary
from shardsmith.build.engine.tasks import cut_tasks, output_sizes, weights_of
from shardsmith.core.source import Source, Store


def estimate(folder: Path, job: Job, source: Source) -> DatasetSummary:
    plan, sink, sizes = job.plan, job.sink, output_sizes(job, source.store)
    splits: Counter[str] = Counter()
    files = 0
    for number, part in enumerate(plan.parts):
        held = sizes[plan.span(number)]
        splits[part.split] += len(held)
        by_count = math.ceil(len(held) / sink.max_records) if sink.max_records else bool(len(held))
        by_size = math.ceil(held.sum() / sink.max_bytes) if sink.max_bytes else 0
        files += max(by_count, by_size, sink.keeps_empty)
    return DatasetSummary(
        folder,
        sink.format,
        dict(+splits),
        clients=len({part.client for part in plan.parts} - {None}),
        files=files,
        bytes=int(sizes.sum()),
        skipped=len(source.rejected),
    )


def scratch_bytes(job: Job, store: Store, shares_files: bool) -> int:
    """The output, and once more the records that wait in segments to be copied into it."""
    tasks = cut_tasks(job, weights_of(job, store), shares_files)
    sizes = output_sizes(job, store)
    copied = [span for spans in tasks for span in spans if not (span.is_final or span.is_whole)]
    return int(sizes.sum() + sum(sizes[span.start : span.stop].sum() for span in copied))
