"""The filter step: which samples are left out before anything is drawn, and why."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.index import SampleIndex
from shardsmith.policy.counting import compact


@dataclass(frozen=True, eq=False)
class Dropped:
    """Rows of the sample index that are left out for one reason, such as "is a copy of a.jpg".

    The manifest names each of them, unless ``is_listed`` is off. That is for a rule which the
    recorded parameters explain, and which may drop a million samples.
    """

    rows: Ints
    reason: str
    is_listed: bool = True


# Takes the index and the ascending rows, of any split, that earlier filters have kept.
Filter = Callable[[SampleIndex, Ints], Iterable[Dropped]]


@dataclass(frozen=True, eq=False)
class Filtered:
    """What the filters dropped. ``listed`` has the ascending rows for the manifest, by reason."""

    is_kept: NDArray[np.bool_]
    listed: dict[str, Ints]

    def rows(self, span: range) -> Ints:
        """The kept rows of one split."""
        return compact(np.flatnonzero(self.is_kept[span.start : span.stop]) + span.start)


def apply_filters(index: SampleIndex, filters: Sequence[Filter]) -> Filtered:
    """Run the filters in order. A row that is dropped twice keeps its first reason."""
    is_kept = np.ones(len(index), bool)
    listed: dict[str, list[Ints]] = {}
    for each in filters:
        for dropped in each(index, compact(np.flatnonzero(is_kept))):
            rows = dropped.rows[is_kept[dropped.rows]]
            is_kept[rows] = False
            if dropped.is_listed and len(rows):
                listed.setdefault(dropped.reason, []).append(rows)
    return Filtered(is_kept, {why: np.unique(np.concatenate(rows)) for why, rows in listed.items()})
