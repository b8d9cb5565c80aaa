"""A dataset once it has been read: its records, and the small files that describe them."""

import dataclasses
import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shardsmith.checks.findings import FindingLog
from shardsmith.checks.scanning import Reading, ShardResult, measure_files, read_shards
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import Origins
from shardsmith.core.parallel import Pool
from shardsmith.formats.base import ShardSet
from shardsmith.formats.scan import Owner, Shard
from shardsmith.policy.counting import run_numbers
from shardsmith.policy.skew import skew_of_counts
from shardsmith.sidecars import partition as partition_file
from shardsmith.sidecars.manifest import (
    CLASSES,
    PROVENANCE,
    ClassEntry,
    LabelCounts,
    parse_classes,
    without_ignore,
)
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.sidecars.provenance import parse_provenance

T = TypeVar("T")


@dataclass
class Recount:
    """A dataset as read through. ``checks`` have run; ``files`` has each file's size and digest."""

    dataset: ShardSet
    results: Sequence[ShardResult]
    log: FindingLog
    files: dict[str, tuple[int, str]]
    checks: set[str]

    def __iter__(self) -> Iterator[tuple[Shard, ShardResult]]:
        return zip(self.dataset.shards, self.results, strict=True)

    def read(self, name: str, parse: Callable[[bytes], T]) -> T | None:
        """A small file, if it is there and sound. If it is not sound, that is a finding."""
        if os.path.isfile(path := self.dataset.root / name):  # noqa: PTH113 - never raises
            with self.log.catching("manifest", name, path):
                return parse(path.read_bytes())
        return None

    def label_place(self, shard: Shard, result: ShardResult, row: int) -> tuple[str, str | None]:
        """The file and the position of a record's label, which may lie in a file of its own."""
        file, position = result.place(shard, row)
        return (
            shard.companion or file if self.dataset.format.companion == "labels" else file,
            position,
        )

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
        for shard, result in self:
            sizes[shard.owner] = sizes.get(shard.owner, 0) + result.count
        return sizes

    @property
    def records(self) -> dict[str, int]:
        """The number of records by split or, where none are written, the manifest's count."""
        sizes = self.sizes or {(c.split, c.client): sum(c.counts) for c in self.label_counts}
        records: dict[str, int] = {}
        for (split, _), count in sizes.items():
            records[split] = records.get(split, 0) + count
        return records

    @functools.cached_property
    def damaged(self) -> set[Owner]:
        """The owners of shards that could not be read whole, whose counts prove nothing more."""
        return {shard.owner for shard, result in self if not result.is_whole}

    @functools.cached_property
    def label_counts(self) -> list[LabelCounts]:
        """The label counts of each owner; the manifest's where no records are written."""
        if not self.dataset.format.has_shards and self.dataset.manifest:
            return list(self.dataset.manifest.label_counts)
        held: dict[Owner, list[Ints]] = {}
        for shard, result in self:
            if result.labels is not None:
                held.setdefault(shard.owner, []).append(result.labels)
        return [counts_of(owner, np.concatenate(labels)) for owner, labels in held.items()]

    @property
    def has_masks(self) -> bool:
        """Whether there are records, and no labels for the classes to be of."""
        return bool(self.dataset.shards) and not self.label_counts

    @functools.cached_property
    def divided_counts(self) -> list[LabelCounts]:
        """`label_counts` or, where records have masks, those of the labels that the scheme saw."""
        return self.label_counts or scheme_counts(self.partition)

    @functools.cached_property
    def true_counts(self) -> list[LabelCounts]:
        """As `label_counts`, with the label noise that partition.json records taken back."""
        if not (self.partition and self.partition.noisy_labels):
            return self.label_counts
        clients, label_of = self.partition.clients, {c.source: c.label for c in self.classes}
        owners = dict(
            zip(clients.values.tolist(), run_numbers(clients.sizes).tolist(), strict=True)
        )
        tables = {
            (each.split, each.client): Counter(dict(zip(each.labels, each.counts, strict=True)))
            for each in self.label_counts
        }
        for row, label, true_label in self.partition.noisy_labels:
            table = tables.get(("train", owners.get(row)), Counter())
            table[label_of.get(label, -1)] -= 1
            table[label_of.get(true_label, -1)] += 1
        return [
            LabelCounts(*owner, sorted(+table), [table[label] for label in sorted(+table)])
            for owner, table in tables.items()
        ]

    @functools.cached_property
    def true_labels(self) -> list[Ints | None] | None:
        """Each shard's labels with the noise taken back. None if its records cannot be told.

        In the order of their provenance, the training records are partition.json's training rows.
        """
        held, partition = [result.labels for result in self.results], self.partition
        if not (partition and partition.noisy_labels):
            return held
        if not (held and self.origins) or any(each is None for each in held):
            return None
        sizes = [result.count for result in self.results]
        labels = np.concatenate([each for each in held if each is not None])
        records = np.flatnonzero(np.repeat([shard.split == "train" for shard, _ in self], sizes))
        taken = (partition.val, partition.test, partition.unused, partition.client_test.values)
        rows = np.delete(np.arange(partition.samples), np.concatenate(taken))
        if (len(labels), len(records)) != (len(self.origins.file), len(rows)):
            return None
        records = records[np.lexsort((self.origins.position[records], self.origins.file[records]))]
        record_of = dict(zip(rows.tolist(), records.tolist(), strict=True))
        label_of = {each.source: each.label for each in self.classes}
        for row, label, true_label in partition.noisy_labels:
            if row not in record_of or labels[record_of[row]] != label_of.get(label):
                return None
            labels[record_of[row]] = label_of.get(true_label, -1)
        return list(np.split(labels, np.cumsum(sizes)[:-1]))

    @functools.cached_property
    def source_classes(self) -> dict[tuple[int | None, int], int | str]:
        """The source's class for each client (where labels restart on each) and label."""
        return {(each.client, each.label): each.source for each in self.classes}

    def source_class(self, client: int | None, label: int) -> int | str | None:
        known = self.source_classes
        return known.get((client, label), known.get((None, label)))

    @functools.cached_property
    def class_sizes(self) -> dict[str, int]:
        """The training samples of every class, by its name unless two classes share one."""
        classes = without_ignore(self.classes) if self.has_masks else self.classes
        names = {each.source: each.name or str(each.source) for each in classes}
        uses = Counter(names.values())
        names = {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}
        sizes = dict.fromkeys(names.values(), 0)
        for each in self.true_counts:
            for label, count in zip(each.labels, each.counts, strict=True):
                if label >= 0:
                    source = self.source_class(each.client, label)
                    name = str(label) if source is None else names[source]
                    sizes[name] = sizes.get(name, 0) + count * (each.split == "train")
        return sizes

    @functools.cached_property
    def skew(self) -> float | None:
        numbers: dict[int | str, int] = {}
        restarts = any(each.client is not None for each in self.classes)
        held = [c for c in self.divided_counts if c.split == "train" and c.client is not None]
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


def recount(dataset: ShardSet, reading: Reading, pool: Pool) -> Recount:
    """Read the shards, and hash the other files that the manifest lists."""
    results, others = read_shards(reading, dataset.shards, pool), ShardResult()
    scanned = {name for shard in dataset.shards for name in shard.names}
    listed = dataset.manifest.files if dataset.manifest else []
    measure_files(dataset.root, [f.path for f in listed if f.path not in scanned], True, others)
    log, files = listing_log(dataset), dict[str, tuple[int, str]]()
    for result in (others, *results):
        log.merge(result.log)
        files |= result.files
        result.files = {}
    checks = {"manifest", "files"} if dataset.manifest else set()
    checks |= {"framing", *["decode"] * reading.decodes} if dataset.shards else set()
    if dataset.format.companion == "index" and any(shard.companion for shard in dataset.shards):
        checks.add("index")
    return Recount(dataset, results, log, files, checks)


def listing_log(dataset: ShardSet) -> FindingLog:
    """What finding the dataset turned up."""
    log = FindingLog()
    for fault in dataset.faults:
        log.add_fault(fault)
    return log


def scheme_counts(partition: PartitionFile | None) -> list[LabelCounts]:
    """Count the `scheme_labels` of each client's training and test sets, if there are any."""
    if not (partition and partition.scheme_labels):
        return []
    labels = np.array(partition.scheme_labels)
    return [
        counts_of((split, client), labels[rows])
        for client, lists in enumerate(zip(partition.clients, partition.tests, strict=True))
        for split, rows in zip(("train", "test"), lists, strict=True)
        if len(rows)
    ]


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
    if not all(0 <= each.label < 2**63 for each in classes):
        raise DataError("has a label that is no whole number from 0. Rebuild it.")
    return classes
