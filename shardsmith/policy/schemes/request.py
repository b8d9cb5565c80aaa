"""What a scheme is given, and the two ways in which it hands out samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shardsmith.core.arrays import Floats, Ints, boundaries, ranges
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.schemes.columns import Column
from shardsmith.policy.schemes.counting import (
    compact,
    run_numbers,
    shuffled_within,
    stable_order,
    sum_before,
)

NOBODY = -1


@dataclass(frozen=True, eq=False)
class Matrix:
    """Clients by classes. Without ``classes``, the columns are the labels in ascending order."""

    values: Floats
    classes: tuple[str, ...] | None = None


class Cells(NamedTuple):
    """A sparse table of counts. A pair may occur more than once."""

    rows: Ints
    columns: Ints
    counts: Ints

    @classmethod
    def joined(cls, parts: "list[Cells]") -> "Cells":
        return cls(*(compact(np.concatenate(field)) for field in zip(*parts, strict=True)))

    def take(self, places: Ints) -> "Cells":
        return Cells(self.rows[places], self.columns[places], self.counts[places])


@dataclass(frozen=True, eq=False)
class Request:
    """The samples to divide. A scheme answers with each one's client, or `NOBODY`."""

    params: PartitionParams
    clients: int
    classes: Ints  # of each sample, numbered from 0 without gaps
    class_sizes: Ints
    class_labels: Ints  # the label that each class number stands for
    class_names: Mapping[int, str]  # by label
    by: Column | None
    matrix: Matrix | None
    rng: np.random.RandomState

    @property
    def samples(self) -> int:
        return len(self.classes)

    def cut(self, order: Ints, sizes: Ints) -> Ints:
        """Give the clients consecutive runs of ``order``."""
        owners = np.full(self.samples, NOBODY, np.int32)
        owners[order[: sizes.sum()]] = run_numbers(sizes)
        return owners

    def hand_out(self, cells: Cells) -> Ints:
        """Fill a table of classes (rows) by clients (columns) with samples picked at random."""
        shuffled = shuffled_within(self.classes, self.rng)
        cells = cells.take(stable_order(cells.rows))
        owners = np.full(self.samples, NOBODY, np.int32)
        owners[shuffled[self._places(cells)]] = np.repeat(cells.columns, cells.counts)
        return owners

    def _places(self, cells: Cells) -> Ints | slice:
        """Where, among the samples sorted by class, these cells in class order take theirs."""
        if cells.counts.sum() == self.samples:
            return slice(None)
        starts = boundaries(self.class_sizes)[cells.rows] + sum_before(cells.rows, cells.counts)
        return ranges(starts, cells.counts)
