"""Read a palette: a CSV file of label, name, r, g, b, with or without a header."""

import re
from pathlib import Path

from shardsmith.core.errors import DataError, inline
from shardsmith.images.masks import Colour, Palette
from shardsmith.storage.text import Row, read_rows

_COLUMNS = ("label", "name", "r", "g", "b")
_SPELLINGS = {"red": "r", "green": "g", "blue": "b"}
# Spreadsheets write 255.0 or 255,0, and NumPy 2.55e+02.
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]*)?([eE][-+]?[0-9]+)?")


def read_palette(path: Path) -> Palette:
    """The palette in a file. Several colours may share a label, but a colour has only one."""
    places, rows = _body(path, read_rows(path))
    names: dict[int, str] = {}
    labels: dict[Colour, int] = {}
    for row in rows:
        where = f"{path}, line {row.line}"
        _check_width(path, row, len(row.cells) > max(places))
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
        numbers = [bool(_NUMBER.fullmatch(cell)) for cell in row.cells]
        if numbers[0] or sum(numbers) > 1:
            for each in rows[place:]:
                _check_width(path, each, len(each.cells) <= len(_COLUMNS))
            _check_no_other_header(path, rows[:place])
            return list(range(len(_COLUMNS))), rows[place:]
    return [], []


def _check_no_other_header(path: Path, above: list[Row]) -> None:
    """Refuse a header that is not understood, since its columns may be in any order."""
    for row in above:
        if len(row.cells) >= len(_COLUMNS):
            raise DataError(
                f"{path}, line {row.line}: has the header {inline(row.cells)}, "
                f"but needs the columns {inline(_COLUMNS)}. Rename them."
            )


def _check_width(path: Path, row: Row, fits: bool) -> None:
    if not fits:
        raise DataError(
            f"{path}, line {row.line}: has {inline(row.cells)}, but needs {inline(_COLUMNS)}. "
            "Correct the row, or name the columns in a header."
        )


def _entry(where: str, row: Row, places: list[int]) -> tuple[int, str, Colour]:
    cells = dict(zip(_COLUMNS, (row.cells[place] for place in places), strict=True))
    name = cells.pop("name")
    label, red, green, blue = (_byte(where, column, cell) for column, cell in cells.items())
    return label, name, (red, green, blue)


def _byte(where: str, column: str, cell: str) -> int:
    number = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else -1
    if number not in range(256):
        raise DataError(
            f"{where}: {column} is {cell!r}, but must be a whole number from 0 to 255. Correct it."
        )
    return int(number)
