"""A dataset once it has been read: its records, and the small files that describe them."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shardsmith.checks.dataset import Dataset, Owner, Shard
from shardsmith.checks.ledger import Ledger
from shardsmith.checks.scanning import scan_all
from shardsmith.checks.scans.result import Request, Scan
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import Origins
from shardsmith.core.parallel import Pool
from shardsmith.policy.skew import skew_of_counts
from shardsmith.sidecars import partition as partition_file
from shardsmith.sidecars.manifest import (
    CLASSES,
    PROVENANCE,
    ClassEntry,
    LabelCounts,
    parse_classes,
)
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.sidecars.provenance import parse_provenance

T = TypeVar("T")


@dataclass
class Recount:
    """``checks`` are those that have run. ``files`` has the size and digest of each file read."""

    dataset: Dataset
    scans: Sequence[Scan]
    ledger: Ledger
    files: dict[str, tuple[int, str]]
    checks: set[str]

    def __iter__(self) -> Iterator[tuple[Shard, Scan]]:
        return zip(self.dataset.shards, self.scans, strict=True)

    def read(self, name: str, parse: Callable[[bytes], T]) -> T | None:
        """A small file, if it is there and sound. If it is not sound, that is a finding."""
        if os.path.isfile(path := self.dataset.root / name):  # noqa: PTH113 - never raises
            with self.ledger.catching("manifest", name, path):
                return parse(path.read_bytes())
        return None

    def partition_at(self, name: str) -> PartitionFile | None:
        path = str(self.dataset.root / name)
        return self.read(name, lambda data: partition_file.decode(data, path))

    @functools.cached_property
    def is_described(self) -> bool:
        """Whether files such as classes.json are ours, rather than namesakes of another tool."""
        has_provenance = self.dataset.path.is_dir() and (self.dataset.root / PROVENANCE).exists()
        return self.dataset.manifest is not None or has_provenance

    @functools.cached_property
    def classes(self) -> Sequence[ClassEntry]:
        return (self.read(CLASSES, _classes) if self.is_described else None) or self.dataset.classes

    @functools.cached_property
    def partition(self) -> PartitionFile | None:
        return self.partition_at(partition_file.FILE_NAME) if self.is_described else None

    @functools.cached_property
    def origins(self) -> Origins | None:
        return self.read(PROVENANCE, parse_provenance) if self.is_described else None

    @functools.cached_property
    def sizes(self) -> dict[Owner, int]:
        sizes: dict[Owner, int] = {}
        for shard, scan in self:
            sizes[shard.owner] = sizes.get(shard.owner, 0) + scan.count
        return sizes

    @property
    def records(self) -> dict[str, int]:
        """By split. Where no records are written, the samples that the manifest counts."""
        sizes = self.sizes or {(c.split, c.client): sum(c.counts) for c in self.label_counts}
        records: dict[str, int] = {}
        for (split, _), count in sizes.items():
            records[split] = records.get(split, 0) + count
        return records

    @functools.cached_property
    def damaged(self) -> set[Owner]:
        """Those with a shard that could not be read whole, whose counts prove nothing more."""
        return {shard.owner for shard, scan in self if not scan.is_whole}

    @functools.cached_property
    def label_counts(self) -> list[LabelCounts]:
        """Where no records are written, as the manifest has them."""
        if self.dataset.format == "indices" and self.dataset.manifest:
            return list(self.dataset.manifest.label_counts)
        held: dict[Owner, list[Ints]] = {}
        for shard, scan in self:
            if scan.labels is not None:
                held.setdefault(shard.owner, []).append(scan.labels)
        return [counts_of(owner, np.concatenate(labels)) for owner, labels in held.items()]

    @functools.cached_property
    def source_classes(self) -> dict[tuple[int | None, int], int | str]:
        """By client, where labels restart on each, and label."""
        return {(each.client, each.label): each.source for each in self.classes}

    def source_class(self, client: int | None, label: int) -> int | str | None:
        known = self.source_classes
        return known.get((client, label), known.get((None, label)))

    @functools.cached_property
    def skew(self) -> float | None:
        numbers: dict[int | str, int] = {}
        restarts = any(each.client is not None for each in self.classes)
        held = [c for c in self.label_counts if c.split == "train" and c.client is not None]
        if restarts:
            held = [
                dataclasses.replace(
                    each,
                    labels=[
                        numbers.setdefault(str(self.source_class(each.client, n)), len(numbers))
                        for n in each.labels
                    ],
                )
                for each in held
            ]
        return skew_of(held) if held else None


def recount(dataset: Dataset, request: Request, pool: Pool) -> Recount:
    """Reads the shards, and hashes the other files that the manifest lists."""
    scanned = {name for shard in dataset.shards for name in shard.names}
    listed = dataset.manifest.files if dataset.manifest else []
    others = [
        Shard(file.path, "partition" if file.path == partition_file.FILE_NAME else "other")
        for file in listed
        if file.path not in scanned
    ]
    scans, ledger = scan_all(request, [*others, *dataset.shards], pool), Ledger()
    files: dict[str, tuple[int, str]] = {}
    ledger.extend(dataset.findings)
    for scan in scans:
        ledger.merge(scan.ledger)
        files |= scan.files
        scan.files = {}
    checks = {"manifest", "files"} if dataset.manifest else set()
    checks |= {"framing", *["decode"] * request.deep} if dataset.shards else set()
    if any(shard.companion and shard.format != "array" for shard in dataset.shards):
        checks.add("index")
    found = Recount(dataset, scans[len(others) :], ledger, files, checks)
    if partition := next((scan.partition for scan in scans if scan.partition), None):
        found.partition = partition
    return found


def counts_of(owner: Owner, labels: Ints) -> LabelCounts:
    values, counts = np.unique(labels, return_counts=True)
    return LabelCounts(*owner, values.tolist(), counts.tolist())


def skew_of(clients: Sequence[LabelCounts]) -> float:
    owners = np.repeat(np.arange(len(clients)), [len(each.labels) for each in clients])
    labels = np.fromiter(itertools.chain.from_iterable(c.labels for c in clients), np.int64)
    counts = np.fromiter(itertools.chain.from_iterable(c.counts for c in clients), np.int64)
    if labels.min(initial=0) < 0:
        labels = np.unique(labels, return_inverse=True)[1]
    return skew_of_counts(owners, labels, counts)


def _classes(text: bytes) -> list[ClassEntry]:
    classes = parse_classes(text)
    if len({(each.client, each.label) for each in classes}) < len(classes):
        raise DataError("gives one label to two classes. Rebuild it.")
    return classes
