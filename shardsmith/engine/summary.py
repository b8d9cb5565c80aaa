"""What a build returns, and prints."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.errors import inline
from shardsmith.core.index import Source
from shardsmith.core.params import Params
from shardsmith.core.progress import counted, human_bytes, shown_splits
from shardsmith.engine.job import Job
from shardsmith.engine.tasks import record_sizes, shard_bounds
from shardsmith.sidecars.manifest import Manifest


@dataclass(frozen=True)
class DatasetSummary:
    """One dataset folder. ``files`` counts its shards, and ``splits`` the records of each split."""

    folder: Path
    format: str
    splits: dict[str, int]
    clients: int
    files: int
    bytes: int
    skipped: int = 0
    reused: int = 0
    client_tests: int = 0  # of the test records, those that are on clients
    copied: int = 0  # of the files, those that were taken from an earlier version
    partitions: int = 0  # of a sweep

    @classmethod
    def of(
        cls, folder: Path, manifest: Manifest, reused: int = 0, copied: int = 0
    ) -> "DatasetSummary":
        """Summarise a dataset that is written."""
        shards = manifest.shards
        # A dataset of indices has no shards, only counts.
        held = [(each.split or "", each.client, each.records or 0) for each in shards] or [
            (each.split, each.client, sum(each.counts)) for each in manifest.label_counts
        ]
        size = sum(file.bytes for file in manifest.files)
        counts = (len(shards), size, len(manifest.skipped), reused, _client_tests(held), copied)
        partitions = _count_partitions(file.path for file in manifest.files)
        return cls(folder, manifest.format, *_splits_and_clients(held), *counts, partitions)

    @classmethod
    def planned(cls, folder: Path, job: Job, source: Source) -> "DatasetSummary":
        """Estimate what a job will write, from its plan alone."""
        plan, output, sizes = job.plan, job.output, record_sizes(job, source.store)
        of_parts = [sizes[plan.span(number)] for number in range(len(plan.parts))]
        held = [(p.split, p.client, len(own)) for p, own in zip(plan.parts, of_parts, strict=True)]
        splits, clients = _splits_and_clients(held)
        shards = sum(len(shard_bounds(output, own)) - 1 for own in of_parts)
        return cls(
            folder,
            output.format,
            {split: count for split, count in splits.items() if count},
            clients,
            files=len(sizes) if output.is_loose else shards,
            bytes=int(sizes.sum()),
            skipped=len(source.rejected),
            client_tests=_client_tests(held),
            partitions=0 if callable(job.sidecars) else _count_partitions(job.sidecars.files),
        )

    @property
    def records(self) -> int:
        return sum(self.splits.values())

    def __str__(self) -> str:
        shown = shown_splits(self.splits, self.client_tests)
        splits = ", ".join(f"{split} {count:,}" for split, count in shown.items())
        facts = [
            counted(self.partitions, "partition") if self.partitions else "",
            f"{counted(self.records, 'record')} ({splits})" if splits else "",
            counted(self.clients, "client") if self.clients else "",
            counted(self.files, f"{self.format} file") if self.files else self.format,
            f"{self.copied:,} of them not built again" if self.copied else "",
            human_bytes(self.bytes),
            f"{self.skipped:,} skipped (named in manifest.json)" if self.skipped else "",
            f"resumed with {self.reused:,} done" if self.reused else "",
        ]
        return f"{self.folder}: {', '.join(filter(None, facts))}"


@dataclass(frozen=True)
class Summary:
    """A finished build or, if ``free_bytes`` is set, the plan of a dry run."""

    datasets: tuple[DatasetSummary, ...]
    seconds: float
    free_bytes: int | None = None
    ignored: int = 0  # files of the source that hold no sample

    def __str__(self) -> str:
        size = sum(each.bytes for each in self.datasets)
        if self.free_bytes is not None:
            last = (
                f"Dry run: would write about {human_bytes(size)}, "
                f"with {human_bytes(self.free_bytes)} free. Nothing was written."
            )
        else:
            records = sum(each.records for each in self.datasets)
            rates = f"{records / self.seconds:,.0f} records/s, {human_bytes(size / self.seconds)}/s"
            last = f"Built in {self.seconds:.1f} s" + (f" ({rates})." if records else ".")
        ignored = (
            f"{counted(self.ignored, 'file')} ignored in the source: clutter, sidecars, or of a "
            "split that is not read."
        )
        return "\n".join([*map(str, self.datasets), *[ignored] * bool(self.ignored), last])


def _splits_and_clients(held: Sequence[tuple[str, int | None, int]]) -> tuple[dict[str, int], int]:
    """From (split, client, records), count the records of each split, and the clients."""
    splits: Counter[str] = Counter()
    for split, _, records in held:
        splits[split] += records
    return dict(splits), len({client for _, client, _ in held} - {None})


def _count_partitions(paths: Iterable[str]) -> int:
    return sum(path.endswith("/partition.json") for path in paths)


def _client_tests(held: Sequence[tuple[str, int | None, int]]) -> int:
    return sum(count for split, client, count in held if split == "test" and client is not None)


def what_changed(old: Manifest, new: Manifest, params: type[Params]) -> str:
    """Say how a new dataset, built with ``params``, differs from the one that it replaces."""
    before, after = params.with_released(old.parameters), params.with_released(new.parameters)
    changes = [
        _change(key, before.get(key), value)
        for key, value in after.items()
        if before.get(key) != value
    ]
    if old.pipeline != new.pipeline:
        changes = [f"pipeline was {old.pipeline}, is {new.pipeline}"]
    if old.source != new.source:
        changes.append("other source files were read")
    return "; ".join(changes) or "same parameters and source"


def _change(name: str, before: Any, after: Any) -> str:
    was, now = _in_words(before), _in_words(after)
    return f"{name} has changed" if was == now else f"{name} was {was}, is {now}"


def _in_words(value: Any) -> str:
    """A manifest's value of a parameter, as a person would say it."""
    if isinstance(value, list):
        return inline([_in_words(each) for each in value]) or "not set"
    if isinstance(value, dict):
        pairs = [f"{key}={member}" for key, member in value.items()]
        return "a file" if "xxh3_128" in value else _in_words(pairs)
    if isinstance(value, bool):
        return "on" if value else "off"
    return "not set" if value is None else str(value)
