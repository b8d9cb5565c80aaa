"""Read a table of clients by classes, with or without titles for its rows and columns."""

import re
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.policy.partitioners.base import Matrix
from shardsmith.storage.text import Row, read_rows

# What stands above a column of client names or numbers.
_CORNER = re.compile(r"((client|partition|worker|party|site|node|user)s?)?[ _]?(id|name|#)?", re.I)
_CLIENT = re.compile(r"(client|partition|worker|party|site|node|user)s?[ _]?(id|name|#)?", re.I)
_NOTES = re.compile(r"(note|comment|remark|description)s?", re.I)
_TOTAL = re.compile(r"(grand )?(total|sum|all)s?:?", re.I)
# A decimal comma is taken only where it cannot be a separator of thousands.
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?|0,\d+|\d+,\d\d?) ?%?", re.I | re.A)
_DIGITS = re.compile(r"[+-]?\d[\d.,'\s]*%?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def read_matrix(path: Path) -> Matrix:
    rows = read_rows(path)
    width = max((len(row.cells) for row in rows), default=0)
    while width > 1 and len(rows[0].cells) == 1 and not _is_number(rows[0].cells[0]):
        rows = rows[1:]  # a title
    rows = _numbers_last(rows)
    width = max((len(row.cells) for row in rows), default=0)
    header = rows[0].cells if rows and _has_header(path, rows) else None
    body = rows[1:] if header else rows
    if not body:
        raise DataError(f"{path}: has no numbers. Give a row for each client.")
    named = not any(_is_number(row.cells[0]) for row in body)
    skip = int(named or bool(header and _CORNER.fullmatch(header[0])))
    for row in body:
        if _TOTAL.fullmatch(row.cells[0]):
            raise DataError(f"{path}, line {row.line}: holds totals, not a client. Remove it.")
    if header and named and len(header) == width - 1:
        header = ("", *header)  # R writes no corner
    width = len(header or body[0].cells)
    if width == skip:
        raise DataError(f"{path}: has no numbers. Give a column for each class.")
    values = np.array([_numbers(path, row, skip, width) for row in body])
    return Matrix(values, header[skip:] if header else None)


def _numbers_last(rows: list[Row]) -> list[Row]:
    """The rows, with a client column moved to the front and columns of notes taken out.

    Each is known by its title, or by being the last and having other words in every row.
    """
    if not rows:
        return rows
    titles, width = rows[0].cells, max(len(row.cells) for row in rows)
    if width > len(titles) and not any(map(_is_number, titles)):
        return rows  # R writes no corner
    padded = [Row(row.line, row.cells + ("",) * (width - len(row.cells))) for row in rows]

    def has_no_numbers(place: int) -> bool:
        return not any(_is_number(row.cells[place]) for row in padded[1:])

    later = range(1, len(titles))
    notes = [p for p in (0, *later) if _NOTES.fullmatch(titles[p]) and has_no_numbers(p)]
    if len(notes) == width:
        return rows
    last = max(set(range(width)) - set(notes))
    words = {row.cells[last] for row in padded[1:]} - {""}
    # One word might be a typing error, but not another in every row.
    has_words = has_no_numbers(last) and not _is_number(padded[0].cells[last]) and last > 0
    has_words &= len(words) == len(rows) - 1 and (len(rows) > 2 or _is_number(titles[0]))
    if 0 not in notes and (has_no_numbers(0) or _CORNER.fullmatch(titles[0])):  # clients first
        notes, client = notes + [last] * has_words, []
    else:
        client = [p for p in later if _CLIENT.fullmatch(titles[p])] or [last] * has_words
    if not (notes or client):
        return rows
    order = [*client[-1:], *(p for p in range(width) if p not in (*notes, *client[-1:]))]
    return [Row(row.line, tuple(row.cells[place] for place in order)) for row in padded]


def _has_header(path: Path, rows: list[Row]) -> bool:
    first, below = rows[0].cells, rows[1:]
    if not first[0] and all(map(_is_number, first[1:])) and _lacks_index(below):
        raise _unclear(path, rows[0])
    if _CORNER.fullmatch(first[0]) or not any(map(_is_number, first[1:] or first)):
        return True
    skip = int(not _is_number(first[0]))
    if skip and below and _is_number(below[0].cells[0]):
        raise _unclear(path, rows[0])
    titles = first[skip:]
    if len(titles) < 2 or titles != tuple(map(str, range(len(titles)))) or not below:
        return False
    # The first row is 0, 1, 2 and so on: labels, as pandas writes them, or one client's counts.
    values = np.array([_numbers(path, row, skip, len(first)) for row in below])
    if len(titles) == 2 and not values[:, 1].any():
        return False
    if (values % 1).any():
        return True
    raise _unclear(path, rows[0])


def _lacks_index(rows: list[Row]) -> bool:
    """Whether the first column holds numbers that do not count the rows."""
    cells = [row.cells[0] for row in rows]
    counting = ([str(start + place) for place in range(len(cells))] for start in (0, 1))
    return all(map(_is_number, cells)) and cells not in counting


def _unclear(path: Path, row: Row) -> DataError:
    return DataError(
        f"{path}, line {row.line}: could be the labels or the first client's counts. "
        "Add a header that starts with 'client', and a first column that names the clients."
    )


def _is_number(cell: str) -> bool:
    """Whether it is meant as a number, even one that cannot be read: it is then never a name."""
    return bool(_NUMBER.fullmatch(cell) or _DIGITS.fullmatch(cell))


def _numbers(path: Path, row: Row, skip: int, width: int) -> list[float]:
    if len(row.cells) != width:
        raise DataError(
            f"{path}, line {row.line}: has {len(row.cells)} cells, but the first row has {width}. "
            "Give a number for each class, with 0 for none."
        )
    for column, cell in enumerate(row.cells[skip:], start=skip + 1):
        if not _NUMBER.fullmatch(cell) or cell.startswith("-") or _ambiguous(cell):
            raise DataError(
                f"{path}, line {row.line}, column {column}: is {cell!r}, but must be a count or "
                "a share from 0. Write it as in 0, 1200 or 0.25."
            )
    return [
        float(cell.rstrip("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
        for cell in row.cells[skip:]
    ]


def _ambiguous(cell: str) -> bool:
    """2.000 is two or two thousand. 1.000 is let through as a whole share."""
    return cell != "1.000" and _THOUSANDS.fullmatch(cell) is not None
