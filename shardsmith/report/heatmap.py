"""The heat map: a table of numbers while they fit, then a drawing of added-up cells."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.report.holdings import Holdings
from shardsmith.report.scales import SHADES, Tick, name_ticks, round_step, shade_floors
from shardsmith.report.words import Noun, clipped

_TABLE_ROWS, _TABLE_COLUMNS = 24, 24


@dataclass(frozen=True)
class HeatMap:
    """``shades`` has 0 for an empty cell, else 1 to `SHADES`. ``legend`` is (shade, its floor)."""

    holdings: Holdings
    cells: list[list[int]]
    shades: list[list[int]]
    legend: list[tuple[int, int]]
    row_names: list[str]
    column_names: list[str]
    rows_each: int
    columns_each: int
    is_table: bool

    @property
    def largest(self) -> int:
        return max(map(max, self.cells))

    @property
    def row_ticks(self) -> list[Tick]:
        return name_ticks(self.holdings.rows[:: self.rows_each], 10)

    @property
    def is_ticked_by_place(self) -> bool:
        """Whether the names are numbers out of order, which would make a baffling axis."""
        names = self.holdings.columns
        is_sorted = names == sorted(names, key=lambda name: (len(name), name))
        return all(map(str.isdigit, names)) and not is_sorted

    @property
    def column_ticks(self) -> list[Tick]:
        names = self.holdings.columns
        if self.is_ticked_by_place:
            names = [str(place) for place in range(len(names))]
        return name_ticks(names[:: self.columns_each], 10)

    @property
    def strokes(self) -> dict[int, str]:
        """For each shade an SVG path, which runs through its cells. CSS gives it its colour."""
        runs: dict[int, list[str]] = {shade: [] for shade, _ in self.legend}
        for y, line in enumerate(self.shades):
            x = 0
            for shade, run in itertools.groupby(line):
                length = len(list(run))
                if shade:
                    runs[shade].append(f"M{x} {y}h{length}")
                x += length
        return {shade: "".join(each) for shade, each in runs.items()}


def heat_map(holdings: Holdings, row: Noun, column: Noun, cells_at_most: int) -> HeatMap:
    side = max(math.isqrt(cells_at_most), _TABLE_ROWS)
    rows_each = round_step(len(holdings.rows), side)
    # Few rows leave room for more columns.
    room = min(side * side * rows_each // len(holdings.rows), 2 * side)
    columns_each = round_step(len(holdings.columns), room)
    cells = holdings.binned(rows_each, columns_each)
    floors = _floors(cells)
    used = np.linspace(SHADES, 1, len(floors)).round().astype(int).tolist()[::-1]
    return HeatMap(
        holdings,
        cells.tolist(),
        np.array([0, *used])[np.searchsorted(floors, cells, "right")].tolist(),
        list(zip(used, floors, strict=True)),
        _run_names(holdings.rows, rows_each, row),
        _run_names(holdings.columns, columns_each, column),
        rows_each,
        columns_each,
        len(holdings.rows) <= _TABLE_ROWS and len(holdings.columns) <= _TABLE_COLUMNS,
    )


def _floors(cells: Ints) -> list[int]:
    filled = cells[cells > 0]
    return shade_floors(float(np.median(filled)), int(filled.max())) if len(filled) else [1]


def _run_names(names: Sequence[str], each: int, noun: Noun) -> list[str]:
    runs = [names[start : start + each] for start in range(0, len(names), each)]
    return [
        noun.named(run[0])
        if len(run) == 1
        else f"{noun.of(len(run))}, {clipped(run[0], 40)} to {clipped(run[-1], 40)}"
        for run in runs
    ]
