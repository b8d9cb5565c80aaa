"""The client-by-class figure of datasets and sweeps, or the counts behind it."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from shardsmith.checks.params import ReadingParams
from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.saving import save_file
from shardsmith.engine.target import require_own_file
from shardsmith.report.panels import Panel, panels_at
from shardsmith.storage.text import as_text_cell

__all__ = ["plot"]

MAX_PANELS = 36

_SUFFIXES = (".svg", ".pdf", ".png", ".csv")
_COLUMNS = "dataset,split,client,value,class,count"
# Another CSV may well be the table of labels, and another PNG a sample.
_MARKS = {".csv": _COLUMNS.encode(), ".png": b"Software\0shardsmith"}


def plot(path: StrPath | Iterable[StrPath], out: StrPath, **options: Any) -> int:
    """Draw a heat map of each partition at ``path``, one or several, and return how many.

    The suffix of ``out`` decides what is written: .svg, .pdf or .png, or .csv for the counts.
    ``options`` say how a source is read, and are the fields of `ReadingParams`.
    """
    how = ReadingParams.parse(options)
    given = [path] if isinstance(path, str) or not isinstance(path, Iterable) else path
    paths, file = [coerce("path", each, Path) for each in given], coerce("out", out, Path)
    if (suffix := file.suffix.lower()) not in _SUFFIXES:
        raise UsageError(f"{file}: must end in .svg, .pdf or .png, or in .csv for the counts.")
    if not paths:
        raise UsageError("a path is missing. Give a dataset or a sweep.")
    require_own_file(file, "earlier result of plot", _MARKS.get(suffix, b""))
    found = itertools.chain.from_iterable(_require_panels(each, how) for each in paths)
    if suffix == ".csv":
        panels = list(found)
        save_file(file, _csv_text(panels))
        return len(panels)

    from shardsmith.report.figure import draw  # needs matplotlib

    panels = list(itertools.islice(found, MAX_PANELS + 1))
    if len(panels) > MAX_PANELS:
        raise UsageError(
            f"{paths[0]}: has more than the {MAX_PANELS} partitions that fit in a figure. "
            f"Name the folders of some, such as {paths[0] / '*_seed0'}, or write a .csv."
        )
    save_file(file, draw(panels, suffix[1:]))
    return len(panels)


def _require_panels(path: Path, how: ReadingParams) -> Iterator[Panel]:
    panels = panels_at(path, how)
    if (first := next(panels, None)) is None:
        raise DataError(
            f"{path}: has no samples with a class. Name a dataset that has, or a sweep."
        )
    return itertools.chain([first], panels)


def _csv_text(panels: Iterable[Panel]) -> str:
    """A line for each client and each class that it has."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS.split(","))
    for panel in panels:
        table = panel.table
        values = table.values or [""] * len(table.rows)
        for row, column, count in zip(table.row, table.column, table.count, strict=True):
            owner = (
                ("train", table.rows[row]) if table.holder == "client" else (table.rows[row], "")
            )
            cells = (panel.name, *owner, values[row], table.columns[column])
            writer.writerow([*map(as_text_cell, cells), count])
    return text.getvalue()
