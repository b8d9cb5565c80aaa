"""What a scheme is given, and the two ways in which it hands out samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shardsmith.core.arrays import Floats, Ints, boundaries, ranges
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.schemes.columns import Column
from shardsmith.policy.schemes.counting import (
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
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))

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
        owners = np.full(self.samples, NOBODY)
        owners[order[: sizes.sum()]] = run_numbers(sizes)
        return owners

    def hand_out(self, cells: Cells) -> Ints:
        """Fill a table of classes (rows) by clients (columns) with samples picked at random."""
        classes, clients, counts = cells.take(stable_order(cells.rows))
        starts = boundaries(self.class_sizes)[classes] + sum_before(classes, counts)
        picked = shuffled_within(self.classes, self.rng)[ranges(starts, counts)]
        owners = np.full(self.samples, NOBODY)
        owners[picked] = np.repeat(clients, counts)
        return owners
