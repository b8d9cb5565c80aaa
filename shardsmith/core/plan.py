"""A plan fixes each record's split, client, order and label before any byte is written."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints, Ragged


@dataclass(frozen=True, slots=True)
class Part:
    """Records that belong together, such as one client's training set.

    The output format makes the names of its one or more shards from ``stem``.
    """

    stem: str
    split: str
    client: int | None = None
    # For the record 0 of a FedFR client: the position of its first identity in the selection.
    first_identity: int | None = None


@dataclass(frozen=True)
class Plan:
    """Part i holds the source rows ``rows[bounds[i]:bounds[i + 1]]``, in that order.

    ``labels`` are the labels to write, one for each of ``rows``; None if the data has none.
    A record's position is its index in ``rows``.
    """

    parts: Sequence[Part]
    rows: Ints
    bounds: Ints
    labels: Ints | None

    @classmethod
    def of(cls, parts: Sequence[Part], rows: Sequence[Ints], label_of_row: Ints | None) -> "Plan":
        """Make a plan from each part's rows, and the label that each source row is to get."""
        joined = Ragged.of(rows)
        labels = None if label_of_row is None else label_of_row[joined.values]
        return cls(parts, joined.values, joined.bounds, labels)

    def without(self, positions: Ints) -> "Plan":
        """Return the plan less the records at these ascending positions."""
        if not len(positions):
            return self
        kept = Ragged(self.rows, self.bounds).without(positions)
        labels = None if self.labels is None else np.delete(self.labels, positions)
        return Plan(self.parts, kept.values, kept.bounds, labels)

    def span(self, part: int) -> slice:
        """Return the positions of one part's records."""
        return slice(int(self.bounds[part]), int(self.bounds[part + 1]))


def client_folder(client: int) -> str:
    return f"client_{client:04d}"
