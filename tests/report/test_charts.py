import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.report.charts import SHADES, bars_of, count_ticks, heat_map, shade_floors
from shardsmith.report.class_counts import ClassNames, count_classes
from shardsmith.report.words import CLASS, CLIENT
from shardsmith.sidecars.manifest import ClassEntry, LabelCounts
from tests.support.reports import result_of


def counts_from(table):
    return count_classes(result_of(None, table).label_counts, ClassNames([]))


def test_labels_that_restart_on_each_client_are_different_identities():
    entries = [ClassEntry(0, 17, None, 0), ClassEntry(1, 4, None, 0), ClassEntry(0, 9, None, 1)]
    counts = [LabelCounts("train", 0, [0, 1], [5, 6]), LabelCounts("train", 1, [0], [7])]
    table = count_classes(counts, ClassNames(entries))
    assert table.columns == ["17", "4", "9"]
    assert table.binned().tolist() == [[5, 6, 0], [0, 0, 7]]
    ticks = heat_map(table, CLIENT, CLASS, 900).column_ticks
    assert [tick.text for tick in ticks] == ["0", "1", "2"]  # an axis of 17, 4, 9 would baffle


def test_classes_are_in_label_order_and_holdouts_are_no_clients():
    counts = [
        LabelCounts("val", None, [0, 2], [9, 9]),
        LabelCounts("train", 1, [0, 2], [1, 2]),
        LabelCounts("train", 0, [2], [3]),
        LabelCounts("test", 0, [2], [8]),
    ]
    table = count_classes(counts, ClassNames([ClassEntry(0, "ant"), ClassEntry(2, 5, "cat")]))
    assert (table.rows, table.columns) == (["0", "1"], ["ant", "cat"])
    assert table.binned().tolist() == [[0, 3], [1, 2]]


def test_a_large_heat_map_adds_cells_up_and_draws_each_in_its_shade():
    table = np.random.RandomState(0).poisson(0.4, (95, 203)) * np.arange(1, 204)
    heat = heat_map(counts_from(table), CLIENT, CLASS, 900)
    down, across = heat.rows_each, heat.columns_each
    assert (down, across, heat.is_table) == (5, 5, False)
    assert heat.column_names[-1] == "3 classes, 200 to 202"
    drawn = {
        (int(y), int(x) + step): shade
        for shade, path in heat.strokes.items()
        for x, y, length in re.findall(r"M(\d+) (\d+)h(\d+)", path)
        for step in range(int(length))
    }
    for (y, x), count in np.ndenumerate(heat.cells):
        assert count == table[y * down : (y + 1) * down, x * across : (x + 1) * across].sum()
        reached = [shade for shade, floor in heat.legend if count >= floor]
        assert drawn.get((y, x)) == (reached[-1] if count else None)


def test_chance_alone_gives_the_skew_that_theory_expects():
    # For many rare classes a cell is Poisson(1), and half its mean absolute deviation is 1/e.
    assert counts_from(np.ones((200, 200), int)).shuffled_skew() == pytest.approx(0.368, abs=0.01)


@given(st.integers(1, 10**9), st.floats(0, 1))
def test_scales_cover_their_values(largest, share):
    floors, ticks = shade_floors(max(largest * share, 1), largest), count_ticks(largest)
    assert floors == sorted(set(floors))
    assert (floors[0], floors[-1] <= largest, len(floors) <= SHADES) == (1, True, True)
    assert ticks[0] == 0 <= ticks[-2] < largest <= ticks[-1]


def test_many_bars_are_sorted_and_keep_both_extremes():
    values = np.random.RandomState(0).permutation(5000).tolist()
    bars = bars_of(CLIENT, [str(n) for n in range(5000)], values)
    assert bars.values == sorted(bars.values, reverse=True)
    assert (bars.values[0], bars.values[-1], bars.median) == (4999, 0, 2499.5)
    assert bars.names[0] == f"client {values.index(4999)} (rank 1)"
