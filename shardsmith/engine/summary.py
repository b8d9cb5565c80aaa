"""What a build returns, and prints."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import distinct
from shardsmith.core.progress import counted, human_bytes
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

    @classmethod
    def of(cls, folder: Path, manifest: Manifest, reused: int = 0) -> "DatasetSummary":
        splits: Counter[str] = Counter()
        shards = size = 0
        clients = array("q")
        for file in manifest.files:
            size += file.bytes
            if file.records is not None:
                shards += 1
                splits[file.split or ""] += file.records
                clients.append(-1 if file.client is None else file.client)
        for each in () if shards else manifest.label_counts:  # a dataset of indices alone
            splits[each.split] += sum(each.counts)
            clients.append(-1 if each.client is None else each.client)
        return cls(
            folder,
            manifest.format,
            dict(splits),
            clients=count_clients(clients),
            files=shards,
            bytes=size,
            skipped=len(manifest.skipped),
            reused=reused,
        )

    @property
    def records(self) -> int:
        return sum(self.splits.values())

    def __str__(self) -> str:
        splits = ", ".join(f"{split} {count:,}" for split, count in self.splits.items())
        facts = [
            f"{counted(self.records, 'record')} ({splits})" if splits else "",
            counted(self.clients, "client") if self.clients else "",
            counted(self.files, f"{self.format} file") if self.files else self.format,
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
        return "\n".join([*map(str, self.datasets), last])


def count_clients(owners: Iterable[int | None]) -> int:
    """The different ones. None and -1 are no client."""
    numbers = np.fromiter((each for each in owners if each is not None), np.int64)
    return len(distinct(numbers[numbers >= 0]))


def what_changed(old: Manifest, new: Manifest) -> str:
    """For the notice that one dataset replaces another."""
    changes = [
        f"{key} was {old.parameters.get(key)}, is {value}"
        for key, value in new.parameters.items()
        if old.parameters.get(key) != value
    ]
    if old.pipeline != new.pipeline:
        changes = [f"pipeline was {old.pipeline}, is {new.pipeline}"]
    if old.source != new.source:
        changes.append("other source files were read")
    return "; ".join(changes) or "same parameters and source"
