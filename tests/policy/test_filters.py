from pathlib import Path

import numpy as np

from shardsmith.core.index import SampleIndex, consecutive
from shardsmith.policy.filters import Dropped, apply_filters

INDEX = SampleIndex(
    path=Path("source"), labels=np.arange(10) % 2, splits=consecutive({"train": 7, "test": 3})
)


def test_a_filter_sees_what_earlier_ones_kept_and_the_first_reason_stands():
    seen = []

    def odd(index, rows):
        yield Dropped(rows[index.labels[rows] == 1], "is odd")

    def small(index, rows):
        seen.extend(rows.tolist())
        yield Dropped(np.array([2, 1]), "is small")
        yield Dropped(np.array([0]), "is small")
        yield Dropped(np.array([4]), "is by rule", is_listed=False)

    filtered = apply_filters(INDEX, [odd, small])
    assert seen == [0, 2, 4, 6, 8]
    assert [filtered.rows(span).tolist() for span in INDEX.splits.values()] == [[6], [8]]
    assert {reason: rows.tolist() for reason, rows in filtered.listed.items()} == {
        "is odd": [1, 3, 5, 7, 9],
        "is small": [0, 2],
    }
