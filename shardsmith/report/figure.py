"""Draw heat maps of clients by classes with matplotlib, at the size of a paper's column or page."""

import functools
import io
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import MissingExtraError
from shardsmith.core.progress import log
from shardsmith.report.charts import round_step
from shardsmith.report.panels import Panel, titles_of
from shardsmith.report.words import clipped

try:
    from matplotlib import colormaps, font_manager, style
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize, PowerNorm
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine
except ModuleNotFoundError as error:
    if not str(error.name).startswith("matplotlib"):
        raise
    raise MissingExtraError.of("matplotlib", "plot") from None

# Inches. The widths are those of the usual two-column page.
_COLUMN_WIDTH, _PAGE_WIDTH = 3.4, 7.0
_LINE, _LETTER = 0.115, 0.062  # the room that a tick's label needs
_DIGIT = 0.05  # in a cell
_BARS_HEIGHT = 0.32
_SIDE_MARGINS, _TOP_AND_BOTTOM = 1.2, 0.75  # for labels, titles and the colour bar

_CELLS_AT_MOST = 250  # along one side; beyond it, neighbours are added up
_VECTOR_CELLS_AT_MOST = 2500
_PANELS_PER_ROW = 5
_RUNS_AT_MOST = 12
_NAME_LENGTH = 24
_STYLE: dict[Any, Any] = {
    "font.sans-serif": ["DejaVu Sans"],  # which matplotlib brings along
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.labelsize": 7.5,
    "axes.linewidth": 0.5,
    "axes.edgecolor": "#555555",
    **{
        f"{axis}tick.major.{key}": value
        for axis in "xy"
        for key, value in (("size", 2), ("width", 0.5), ("pad", 2))
    },
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "shardsmith",  # the same ids in every run
    "text.parse_math": False,  # a class may have a $ in its name
}
# No date, so that the bytes repeat. `plot` knows its own PNG by the Software.
_METADATA: dict[str, Any] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {"Software": "shardsmith"},
}
# One hue, so that it survives printing in grey. It starts clear of white, which means none.
_COLOURS = ListedColormap(colormaps["Blues"](np.linspace(0.12, 1, 256)))


def draw(panels: Sequence[Panel], kind: str) -> bytes:
    """The figure, as the content of a file of the type ``kind``: svg, pdf or png."""
    # The style is ours, whatever the user's matplotlibrc says.
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `_printable` has seen to those
        file = io.BytesIO()
        _figure(panels, kind).savefig(file, format=kind, metadata=_METADATA[kind])
    return file.getvalue()


@dataclass(frozen=True)
class _Map:
    """A panel, ready to draw."""

    panel: Panel
    title: str

    @property
    def clients(self) -> int:
        return len(self.panel.table.rows)

    @property
    def per_cell(self) -> tuple[int, int]:
        """How many clients, and how many classes, one cell stands for."""
        classes = len(self.panel.table.columns)
        return round_step(self.clients, _CELLS_AT_MOST), round_step(classes, _CELLS_AT_MOST)

    @functools.cached_property
    def runs(self) -> list[tuple[str, int]]:
        """Each value and its number of clients, where a few values have several clients each."""
        runs = [
            (value, len(list(run))) for value, run in itertools.groupby(self.panel.table.values)
        ]
        return runs if len(runs) < min(self.clients, _RUNS_AT_MOST + 1) else []

    @property
    def client_names(self) -> list[str]:
        return [value for value, _ in self.runs] or self.panel.table.row_names

    @functools.cached_property
    def cells(self) -> Ints:
        """Classes by clients."""
        return self.panel.table.binned(*self.per_cell).T


def _figure(panels: Sequence[Panel], kind: str) -> Figure:
    titles = _printable(titles_of(panels), kind) or [""] * len(panels)
    maps = [_Map(*each) for each in zip(panels, titles, strict=True)]
    rows = _in_rows(maps)
    across = max(map(len, rows))
    is_narrow = across == 1 and max(each.clients for each in maps) <= 20
    width = _COLUMN_WIDTH if is_narrow else _PAGE_WIDTH
    classes = max(len(panel.table.columns) for panel in panels)
    height = float(np.clip(0.15 * classes, 0.6, 2.6 if len(maps) == 1 else 1.5))
    map_width = (width - _SIDE_MARGINS) / across
    slant = max(_slant_height(each.client_names, map_width) for each in maps)
    size = (width, len(rows) * (height + _BARS_HEIGHT + _TOP_AND_BOTTOM + slant))
    figure = Figure(
        size, layout=ConstrainedLayoutEngine(h_pad=0.03, w_pad=0.03, hspace=0, wspace=0.03)
    )
    grid = figure.add_gridspec(
        2 * len(rows), across, height_ratios=[_BARS_HEIGHT, height] * len(rows)
    )
    for number, row in enumerate(rows):
        bars, heats = (
            [figure.add_subplot(grid[2 * number + n, x]) for x in range(len(row))] for n in (0, 1)
        )
        # Counts are comparable, and so share a scale, where the number of clients is the same.
        peers = [each for each in maps if each.clients == row[0].clients]
        _draw_row(figure, bars, heats, row, peers, (map_width, height), kind)
    figure.align_ylabels()
    return figure


def _in_rows(maps: Sequence[_Map]) -> list[list[_Map]]:
    """A row for each number of clients and, if something else varies too, each seed and fold."""
    for names in (("seed", "fold"), ()):
        groups: dict[object, list[_Map]] = {}
        for each in maps:
            key = (each.clients, *(str(each.panel.settings.get(name)) for name in names))
            groups.setdefault(key, []).append(each)
        if len(groups) < len(maps):
            break
    rows = []
    for group in groups.values():
        length = -(-len(group) // -(-len(group) // _PANELS_PER_ROW))  # so that rows are even
        rows += [group[start : start + length] for start in range(0, len(group), length)]
    return rows


def _draw_row(
    figure: Figure,
    bar_axes: Sequence[Axes],
    map_axes: Sequence[Axes],
    row: Sequence[_Map],
    peers: Sequence[_Map],
    size: tuple[float, float],
    kind: str,
) -> None:
    """``size`` is about that of one heat map, in inches. ``peers`` decide the scales."""
    width, height = size
    largest = int(max(each.cells.max() for each in peers))
    # On a linear scale, the few large counts of a skewed split would leave the rest blank.
    scale = PowerNorm(0.5, 0, largest)
    has_numbers = all(
        width / each.cells.shape[1] >= _DIGIT * len(str(largest)) + 0.005
        and height / each.cells.shape[0] >= _LINE
        for each in row
    )
    total = int(max(each.cells.sum(0).max() for each in peers))
    for each, bars, heat in zip(row, bar_axes, map_axes, strict=True):
        table, is_first = each.panel.table, each is row[0]
        skew = [f"label skew {table.skew:.2f}"] * (table.holder == "client")
        is_long = _LETTER * len(each.title) > width + 0.1
        lines = each.title.split(", ") if is_long else [each.title]
        lines = [clipped(line, int((width + 0.25) / _LETTER)) for line in lines]
        bars.set_title((" \N{MIDDLE DOT} " if width > 4 else "\n").join([*lines, *skew]), pad=4)
        _draw_sizes(bars, each.cells.sum(0), total, has_axis=is_first)
        _draw_cells(heat, each.cells, scale, size)
        if has_numbers:
            _write_counts(heat, each.cells, scale)
        _label_clients(heat, each, width, kind)
        heat.set_xlabel(f"{each.clients:,} clients" if each.runs else table.holder.capitalize())
        heat.set_yticks([])
        if is_first or table.columns != row[0].panel.table.columns:
            _label_classes(heat.yaxis, each.panel, each.per_cell[1], height, kind)
    if not has_numbers:
        key = figure.colorbar(ScalarMappable(scale, _COLOURS), ax=map_axes, aspect=24, pad=0.015)
        ticks = _scale_ticks(largest)
        key.set_ticks(ticks, labels=[f"{tick:,}" for tick in ticks])
        key.set_label("Samples" if row[0].per_cell == (1, 1) else "Samples in a cell")


def _draw_sizes(axes: Axes, sizes: Ints, largest: int, has_axis: bool) -> None:
    """A bar for each client, above its column."""
    width = 0.8 if len(sizes) <= 40 else 1
    axes.bar(np.arange(len(sizes)) + 0.5, sizes, width, color="#9aa3ad", linewidth=0)
    axes.set(xlim=(0, len(sizes)), ylim=(0, largest * 1.05), xticks=[], yticks=[])
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["left"].set_visible(has_axis)
    if has_axis:
        axes.set_yticks([0, top := _round_down(largest)], ["0", f"{top:,}"])
        axes.set_ylabel("Total")


def _draw_cells(axes: Axes, cells: Ints, scale: Normalize, size: tuple[float, float]) -> None:
    has_gaps = min(size[0] / cells.shape[1], size[1] / cells.shape[0]) > 0.06
    axes.pcolormesh(
        np.ma.masked_equal(cells, 0),
        cmap=_COLOURS,
        norm=scale,
        edgecolors="white" if has_gaps else "face",  # with no edge, PDF viewers show seams
        linewidth=0.3 if has_gaps else 0.01,
        rasterized=cells.size > _VECTOR_CELLS_AT_MOST,
    )
    axes.invert_yaxis()


def _write_counts(axes: Axes, cells: Ints, scale: Normalize) -> None:
    for row, column in np.argwhere(cells).tolist():
        count = cells[row, column]
        ink = "white" if scale(count) > 0.62 else "black"
        axes.text(
            column + 0.5, row + 0.5, str(count), c=ink, size=5.5, ha="center", va="center_baseline"
        )


def _label_width(names: Sequence[str]) -> float:
    return _LETTER * min(max(map(len, names)), _NAME_LENGTH)


def _slant_height(names: Sequence[str], width: float) -> float:
    """The height of these labels if they are words that fit only when slanted; else 0."""
    fits = all(map(str.isdigit, names)) or (_label_width(names) + 0.06) * len(names) <= width
    return 0 if fits else 0.7 * _label_width(names)


def _label_clients(axes: Axes, drawn: _Map, width: float, kind: str) -> None:
    """Name or number the clients. Those that share a value get its name once, between rules."""
    printable, per_cell = _printable(drawn.client_names, kind), drawn.per_cell[0]
    names = printable or drawn.panel.table.rows
    is_slanted = _slant_height(names, width) > 0
    if printable and drawn.runs:
        edges = boundaries([count for _, count in drawn.runs]) / per_cell
        axes.set_xticks((edges[:-1] + edges[1:]) / 2, [clipped(n, _NAME_LENGTH) for n in names])
        for edge in edges[1:-1]:
            axes.axvline(edge, color="black", linewidth=0.7)
    else:
        room = 1.3 * _LINE if is_slanted else _label_width(names) + 0.06
        if len(names) * room > width and not is_slanted:
            room *= 1.5  # numbers that skip some clients need clear gaps
        _set_ticks(axes.xaxis, names, per_cell, int(width / room))
    for label in axes.get_xticklabels() if is_slanted else ():
        label.set(rotation=45, ha="right", rotation_mode="anchor")


def _label_classes(axis: Axis, panel: Panel, per_cell: int, height: float, kind: str) -> None:
    """Name every class, or else number some of them by their place."""
    columns, at_most = panel.table.columns, int(height / _LINE)
    names = _printable(columns, kind) if len(columns) <= at_most else None
    if names is None:
        is_numbered = all(map(str.isdecimal, columns)) and columns == sorted(columns, key=int)
        names = columns if is_numbered else [str(place) for place in range(len(columns))]
    _set_ticks(axis, names, per_cell, at_most)
    axis.set_label_text(panel.noun.one.capitalize())


def _set_ticks(axis: Axis, names: Sequence[str], per_cell: int, at_most: int) -> None:
    if len(names) > at_most and names[0].isdigit():
        at_most = min(at_most, 10)
    places = range(0, len(names), round_step(len(names), max(at_most, 1)))
    labels = [clipped(names[place], _NAME_LENGTH) for place in places]
    axis.set_ticks([(place + 0.5) / per_cell for place in places], labels)


def _scale_ticks(largest: int) -> list[int]:
    """Both ends, and some of 2, 5, 10, 20 and so on, far enough apart on the scale."""
    ticks = [largest]
    for tick in (digit * 10**power for power in range(11, -1, -1) for digit in (5, 2, 1)):
        if min(ticks[-1] ** 0.5 - tick**0.5, tick**0.5 - 1) > 0.12 * largest**0.5:
            ticks.append(tick)
    return sorted({1, *ticks})


def _round_down(number: float) -> int:
    """Keep the first digit alone: 2,897 becomes 2,000."""
    unit: int = 10 ** (len(str(int(number))) - 1)
    return int(number) // unit * unit


def _printable(texts: Sequence[str], kind: str) -> Sequence[str] | None:
    """The texts, or None if the font lacks one of their letters. An SVG's viewer has more fonts."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    for letter in set("".join(texts)):
        if not letter.isprintable() or (kind != "svg" and not font.get_char_index(ord(letter))):
            log.warning(
                "The figure's font has no %r, so some names are left out. Try .svg.", letter
            )
            return None
    return texts
