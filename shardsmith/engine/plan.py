"""A plan fixes each record's split, client, order and label before any byte is written."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.sequences import Ragged


@dataclass(frozen=True, slots=True)
class Part:
    """Records that belong together. The sink makes one or more file names of ``stem``."""

    stem: str
    split: str
    client: int | None = None
    # For the record 0 of a FedFR client: the place of its first identity in the selection.
    first_identity: int | None = None


@dataclass(frozen=True)
class Plan:
    """Part i holds the source rows ``rows[bounds[i]:bounds[i + 1]]``, in that order.

    ``labels`` are the labels to write, one for each of ``rows``; None if the data has none.
    """

    parts: Sequence[Part]
    rows: Ints
    bounds: Ints
    labels: Ints | None

    @classmethod
    def of(cls, parts: Sequence[Part], rows: Sequence[Ints], label_of_row: Ints | None) -> "Plan":
        """From each part's rows, and the label that each row of the source is to get."""
        held = Ragged.of(rows)
        labels = None if label_of_row is None else label_of_row[held.values]
        return cls(parts, held.values, held.bounds, labels)

    def without(self, places: Ints) -> "Plan":
        """Less the records at these ascending places."""
        if not len(places):
            return self
        kept = Ragged(self.rows, self.bounds).without(places)
        labels = None if self.labels is None else np.delete(self.labels, places)
        return Plan(self.parts, kept.values, kept.bounds, labels)

    def span(self, part: int) -> slice:
        return slice(int(self.bounds[part]), int(self.bounds[part + 1]))


def client_folder(client: int) -> str:
    return f"client_{client:04d}"
