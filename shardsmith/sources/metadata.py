"""Read one column of a CSV that describes a source's samples by their relative paths."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.errors import DataError, bullets, inline
from shardsmith.core.text import Table, read_table

_TRAIN = "train/"
_ROWS_SAMPLED = 1000


def read_column(path: Path, names: Sequence[str], column: str) -> NDArray[np.object_]:
    """The text of ``column`` for each name. Rows about other files are passed over.

    The column of paths is the one that holds most of the names, whatever its title.
    """
    table = read_table(path, [column], limit=None)
    cells = table.column(column)
    wanted = [_normal(name) for name in names]
    key = _key_column(table, wanted)
    rows = _rows_of(table, key, wanted)
    if missing := [name for name, row in zip(names, rows, strict=True) if row is None]:
        raise DataError(
            f"{path}: its column {table.header[key]} lacks {len(missing):,} of the "
            f"{len(names):,} samples. Add a row for each:{bullets(missing)}"
        )
    found = [row for row in rows if row is not None]
    if blank := [table.rows[row].line for row in found if not cells[row]]:
        raise DataError(f"{path}: {column} is empty on line {inline(sorted(blank))}. Fill it in.")
    return np.array([cells[row] for row in found], object)


def _normal(name: str) -> str:
    """One spelling for Windows, macOS and Linux."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    while name.startswith("./"):
        name = name[2:]
    return name


def _key_column(table: Table, wanted: list[str]) -> int:
    known = {name.removeprefix(_TRAIN) for name in wanted}

    def hits(column: int, step: int) -> int:
        paths = {_normal(row.cells[column]) for row in table.rows[::step]}
        return sum(path.removeprefix(_TRAIN) in known for path in paths)

    for step in (len(table.rows) // _ROWS_SAMPLED + 1, 1):
        scores = [hits(column, step) for column in range(len(table.header))]
        if max(scores) or not wanted:
            return scores.index(max(scores))
    raise DataError(
        f"{table.path}: none of its columns ({inline(table.header)}) holds the samples' paths. "
        f"Add one with paths relative to the source, such as {wanted[0]}."
    )


def _rows_of(table: Table, key: int, wanted: list[str]) -> list[int | None]:
    """The row of each name: as it is, else without train/, else with it."""
    first: dict[str, int] = {}
    again: dict[str, int] = {}
    for place, row in enumerate(table.rows):
        if first.setdefault(path := _normal(row.cells[key]), place) != place:
            again.setdefault(path, row.line)
    rows = []
    for name in wanted:
        path = name if name in first else name.removeprefix(_TRAIN)
        path = path if path in first else _TRAIN + name
        if path in again:
            raise DataError(
                f"{table.path}: has {path} on line {table.rows[first[path]].line} and again on "
                f"line {again[path]}. Keep one."
            )
        rows.append(first.get(path))
    return rows
