"""The partitioner interface, and the two ways in which a scheme turns counts into samples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Floats, Ints, boundaries, ranges
from shardsmith.core.params import Params
from shardsmith.policy.columns import Column
from shardsmith.policy.counting import (
    compact,
    numbered,
    run_numbers,
    shuffled_within,
    stable_order,
    sum_before,
    totals,
)

NO_CLIENT = -1


@dataclass(frozen=True, eq=False)
class Matrix:
    """Clients by classes. Without ``classes``, the columns are the labels in ascending order."""

    values: Floats
    classes: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Samples:
    """The samples to divide, with the contents of what the parameters `by` and `matrix` name."""

    classes: Ints  # of each sample, numbered from 0 without gaps
    class_sizes: Ints
    class_labels: Ints  # the label that each class number stands for
    class_names: Mapping[int, str]  # by label
    by: Column | None
    matrix: Matrix | None
    min_size: int = 1  # that a client needs; it is enforced later, but a scheme may plan for it

    @classmethod
    def of(
        cls,
        labels: Ints,
        by: Column | None = None,
        matrix: Matrix | None = None,
        class_names: Mapping[int, str] | None = None,
    ) -> "Samples":
        """Number the classes of ``labels``, which may have gaps."""
        distinct, classes = numbered(labels)
        return cls(classes, np.bincount(classes), distinct, class_names or {}, by, matrix)

    def __len__(self) -> int:
        return len(self.classes)


@dataclass(frozen=True, kw_only=True)
class Partitioner(Params, ABC):
    """A partition scheme. Each of its fields is a flag, and a key of params.yaml."""

    @abstractmethod
    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        """Return each sample's client, from 0, or `NO_CLIENT` for a sample that is not used."""

    @property
    def implies_clients(self) -> bool:
        """Whether the number of clients may be left out, for `count_clients` to find."""
        return False

    def count_clients(self, samples: Samples) -> int:
        """Return the number of clients where the user gave none."""
        raise NotImplementedError

    @property
    def small_client_fix(self) -> str | None:
        """What to change if a client is under min_size. None allows samples to be moved to it."""
        return None


class SparseCounts(NamedTuple):
    """A sparse table of counts. A pair of row and column may occur more than once."""

    rows: Ints
    columns: Ints
    counts: Ints

    @classmethod
    def joined(cls, parts: "list[SparseCounts]") -> "SparseCounts":
        return cls(*(compact(np.concatenate(each)) for each in zip(*parts, strict=True)))

    def take(self, places: Ints) -> "SparseCounts":
        return SparseCounts(self.rows[places], self.columns[places], self.counts[places])


def scale_rows(cells: SparseCounts, sums: Ints, rng: RandomState) -> SparseCounts:
    """Scale each row to add up to ``sums[row]``, rounding each count up or down without bias."""
    rows, columns, counts = cells.take(stable_order(cells.rows))
    old = totals(rows, counts, len(sums))
    offset = (rng.random_sample(len(sums)) * old).astype(np.int64)[rows]
    start, new, old = sum_before(rows, counts) * sums[rows] + offset, sums[rows], old[rows]
    return SparseCounts(rows, columns, (start + counts * new) // old - start // old)


def assign_runs(order: Ints, sizes: Ints) -> Ints:
    """Return each sample's client, where client i gets the next ``sizes[i]`` of ``order``."""
    owners = np.full(len(order), NO_CLIENT, np.int32)
    owners[order[: sizes.sum()]] = run_numbers(sizes)
    return owners


def assign_counts(samples: Samples, cells: SparseCounts, rng: RandomState) -> Ints:
    """Return each sample's client, drawn to fill a table of classes (rows) by clients."""
    shuffled = shuffled_within(samples.classes, rng)
    classes, clients, counts = cells.take(stable_order(cells.rows))
    if counts.sum() < len(samples):
        starts = boundaries(samples.class_sizes)[classes] + sum_before(classes, counts)
        shuffled = shuffled[ranges(starts, counts)]
    owners = np.full(len(samples), NO_CLIENT, np.int32)
    owners[shuffled] = np.repeat(clients, counts)
    return owners
