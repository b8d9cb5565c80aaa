"""The bar chart and the heat map, as the numbers and SVG paths that the templates show."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.report.class_counts import ClassCounts
from shardsmith.report.words import Noun, clipped

SHADES = 7

_FINE = (1, 2, 3, 4, 5, 6, 8)
_IN_ORDER_AT_MOST = 60
_BARS_AT_MOST = 200
_TABLE_ROWS, _TABLE_COLUMNS = 24, 24


@dataclass(frozen=True)
class Tick:
    """A mark on an axis. ``at`` is a percentage of its length."""

    at: float
    text: str


def round_step(span: float, at_most: int) -> int:
    """The least of 1, 2, 5, 10, 20 and so on that covers ``span`` in so many steps."""
    return next(step for step in _round_numbers() if step * at_most >= span)


def count_ticks(largest: int) -> list[int]:
    """Round numbers for an axis, from 0 to the first at or above ``largest``."""
    step = round_step(largest, 6)
    return list(range(0, max(largest, 1) + step, step))


def name_ticks(names: Sequence[str], at_most: int) -> list[Tick]:
    """Some of the names of equal bands, each at the middle of its band."""
    places = range(0, len(names), round_step(len(names), at_most))
    return [Tick(round(100 * (place + 0.5) / len(names), 2), names[place]) for place in places]


def shade_floors(median: float, largest: int) -> list[int]:
    """The least count of each shade, from 1, so that small differences look small.

    The steps are even, unless a long tail would then leave most cells in the first shade.
    """
    step = next(each for each in _round_numbers(_FINE) if each * SHADES > largest)
    if median * 4 >= step:
        return sorted({1, *range(step, largest + 1, step)})
    floors = list(itertools.takewhile(lambda floor: floor <= largest, _round_numbers()))
    return floors[:: -(-len(floors) // SHADES)]


def _round_numbers(digits: Sequence[int] = (1, 2, 5)) -> Iterator[int]:
    return (digit * 10**power for power in itertools.count() for digit in digits)


@dataclass(frozen=True)
class Bars:
    """Many bars are sorted, and of very many, some at even steps of rank stand for the rest."""

    noun: Noun
    total: int
    is_sorted: bool
    names: list[str]
    values: list[int]
    across: list[Tick]
    median: float

    @property
    def top(self) -> int:
        return count_ticks(max(self.values))[-1]

    @property
    def up(self) -> list[Tick]:
        ticks = count_ticks(max(self.values))
        return [Tick(round(100 - 100 * tick / self.top, 2), f"{tick:,}") for tick in ticks]

    @property
    def outline(self) -> str:
        """An SVG path, in which a bar's band is 100 wide, and y is the count."""
        width = 100 if self.is_sorted else min(76, 12 * len(self.values))
        return "".join(
            f"M{100 * place + (100 - width) // 2} 0v{value}h{width}V0"
            for place, value in enumerate(self.values)
        )


def bars_of(noun: Noun, names: Sequence[str], values: Sequence[int]) -> Bars:
    count, median = len(values), statistics.median(values)
    if count <= _IN_ORDER_AT_MOST:
        ticks = name_ticks(names, 12 if max(map(len, names)) <= 3 else 6)
        return Bars(noun, count, False, [*map(noun.named, names)], list(values), ticks, median)
    order = sorted(range(count), key=lambda place: -values[place])
    ranks = np.linspace(0, count - 1, min(count, _BARS_AT_MOST)).round().astype(int).tolist()
    shown = [f"{noun.named(names[order[rank]])} (rank {rank + 1:,})" for rank in ranks]
    marked = [1, *(rank for rank in count_ticks(count) if 1 < rank <= count)]
    ticks = [Tick(round(100 * (rank - 0.5) / count, 2), f"{rank:,}") for rank in marked]
    return Bars(noun, count, True, shown, [values[order[rank]] for rank in ranks], ticks, median)


@dataclass(frozen=True)
class HeatMap:
    """``shades`` has 0 for an empty cell, else 1 to `SHADES`. ``legend`` is (shade, its floor)."""

    table: ClassCounts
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
        return name_ticks(self.table.row_names[:: self.rows_each], 10)

    @property
    def is_ticked_by_place(self) -> bool:
        """Whether the names are numbers out of order, which would make a baffling axis."""
        names = self.table.columns
        is_sorted = names == sorted(names, key=lambda name: (len(name), name))
        return all(map(str.isdigit, names)) and not is_sorted

    @property
    def column_ticks(self) -> list[Tick]:
        names = self.table.columns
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


def heat_map(table: ClassCounts, row: Noun, column: Noun, cells_at_most: int) -> HeatMap:
    """Neighbouring cells are added up until about ``cells_at_most`` remain."""
    return heat_maps([table], row, column, cells_at_most)[0]


def heat_maps(
    tables: Sequence[ClassCounts], row: Noun, column: Noun, cells_at_most: int
) -> list[HeatMap]:
    """A `heat_map` of each table, all with the same shades."""
    steps = [_steps(table, cells_at_most) for table in tables]
    binned = [table.binned(*each) for table, each in zip(tables, steps, strict=True)]
    floors = _floors(np.concatenate([cells.ravel() for cells in binned]))
    used = np.linspace(SHADES, 1, len(floors)).round().astype(int).tolist()[::-1]
    return [
        HeatMap(
            table,
            cells.tolist(),
            np.array([0, *used])[np.searchsorted(floors, cells, "right")].tolist(),
            list(zip(used, floors, strict=True)),
            _run_names(table.row_names, rows_each, row),
            _run_names(table.columns, columns_each, column),
            rows_each,
            columns_each,
            len(table.rows) <= _TABLE_ROWS and len(table.columns) <= _TABLE_COLUMNS,
        )
        for table, cells, (rows_each, columns_each) in zip(tables, binned, steps, strict=True)
    ]


def _steps(table: ClassCounts, cells_at_most: int) -> tuple[int, int]:
    """How many rows, and how many columns, go into one cell."""
    side = max(math.isqrt(cells_at_most), _TABLE_ROWS)
    rows_each = round_step(len(table.rows), side)
    # Few rows leave room for more columns.
    room = min(side * side * rows_each // len(table.rows), 2 * side)
    return rows_each, round_step(len(table.columns), room)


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
