"""Read a palette: a CSV file of label, name, r, g, b, with or without a header."""

import re
from pathlib import Path

from shardsmith.core.errors import DataError, inline
from shardsmith.core.text import Row, read_rows
from shardsmith.images.palette import Colour, Palette

_COLUMNS = ("label", "name", "r", "g", "b")
_SPELLINGS = {"red": "r", "green": "g", "blue": "b"}
_WHOLE_NUMBER = re.compile(r"\+?0*([0-9]{1,3})(?:[.,]0{1,2})?")  # spreadsheets write 255.0


def read_palette(path: Path) -> Palette:
    """The palette in a file. Several colours may share a label, but a colour has only one."""
    places, rows = _body(path, read_rows(path))
    names: dict[int, str] = {}
    labels: dict[Colour, int] = {}
    for row in rows:
        where = f"{path}, line {row.line}"
        label, name, colour = _entry(where, row, places)
        if labels.setdefault(colour, label) != label:
            raise DataError(
                f"{where}: gives the colour {colour} to label {label}, "
                f"but label {labels[colour]} has it already. Keep one."
            )
        names.setdefault(label, name)
    if not labels:
        raise DataError(f"{path}: lists no colours. Add rows of {inline(_COLUMNS)}.")
    return Palette(dict(sorted(names.items())), labels)


def _body(path: Path, rows: list[Row]) -> tuple[list[int], list[Row]]:
    """Where each column is, and the rows below any titles and header."""
    for place, row in enumerate(rows):
        titles = [_SPELLINGS.get(cell.casefold(), cell.casefold()) for cell in row.cells]
        if set(_COLUMNS) <= set(titles):
            return [titles.index(column) for column in _COLUMNS], rows[place + 1 :]
        if sum(bool(_WHOLE_NUMBER.fullmatch(cell)) for cell in row.cells) > 1:
            _check_no_other_header(path, rows[:place])
            return list(range(len(_COLUMNS))), rows[place:]
    return [], []


def _check_no_other_header(path: Path, above: list[Row]) -> None:
    """Under a header that we cannot read, the columns may be in any order."""
    for row in above:
        if len(row.cells) >= len(_COLUMNS):
            raise DataError(
                f"{path}, line {row.line}: has the header {inline(row.cells)}, "
                f"but needs the columns {inline(_COLUMNS)}. Rename them."
            )


def _entry(where: str, row: Row, places: list[int]) -> tuple[int, str, Colour]:
    if len(row.cells) <= max(places):
        raise DataError(
            f"{where}: has {inline(row.cells)}, but needs {inline(_COLUMNS)}. Fill in the row."
        )
    cells = dict(zip(_COLUMNS, (row.cells[place] for place in places), strict=True))
    name = cells.pop("name")
    label, red, green, blue = (_byte(where, column, cell) for column, cell in cells.items())
    return label, name, (red, green, blue)


def _byte(where: str, column: str, cell: str) -> int:
    number = _WHOLE_NUMBER.fullmatch(cell)
    if not number or int(number[1]) > 255:
        raise DataError(
            f"{where}: {column} is {cell!r}, but must be a whole number from 0 to 255. Correct it."
        )
    return int(number[1])
