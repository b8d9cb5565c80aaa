"""The one reader of files that people type or save from spreadsheets."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import DataError, did_you_mean, inline
from shardsmith.core.impostors import read_head
from shardsmith.core.limits import MAX_TEXT_BYTES

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20


@dataclass(frozen=True)
class Row:
    """The trimmed cells of one line that is not blank."""

    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A CSV file from its header down. Every row is as wide as the header."""

    path: Path
    header: tuple[str, ...]
    rows: tuple[Row, ...]

    def column(self, name: str) -> list[str]:
        """One column's cells. Case does not matter in its name."""
        places = [i for i, title in enumerate(self.header) if _fold(title) == _fold(name)]
        if len(places) != 1:
            raise DataError(
                f"{self.path}: has {len(places) or 'no'} columns named {name}. "
                f"Its columns are {inline(self.header)}.{did_you_mean(name, self.header)}"
            )
        return [row.cells[places[0]] for row in self.rows]


def encoding_of(head: bytes) -> str:
    """The encoding that a byte-order mark declares, else UTF-8."""
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if is_utf16 else "utf-8-sig"


def read_text(path: Path, limit: int | None = MAX_TEXT_BYTES) -> str:
    """A file's text, with plain newlines. ``limit`` is None for files with a line per record."""
    head = read_head(path)
    if limit is not None and path.stat().st_size > limit:
        raise DataError(f"{path}: is over the limit of {limit >> 20} MiB. Is it the right file?")
    try:
        text = path.read_text(encoding_of(head))
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f"{path}: is not UTF-8 text. Save it as UTF-8.")
    return text


def read_lines(path: Path, limit: int | None = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The number and trimmed text of each line that is not blank."""
    lines = enumerate(read_text(path, limit).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def read_rows(path: Path, limit: int | None = MAX_TEXT_BYTES) -> list[Row]:
    """The rows of a CSV file, whichever of the usual delimiters it has."""
    text = read_text(path, limit)
    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _fit(text, candidate))
        return list(_rows(text, delimiter))
    except csv.Error as error:
        raise DataError(f"{path}: is not a CSV file ({error}). Save it as CSV.") from None


def read_table(
    path: Path, required: Sequence[str] = (), limit: int | None = MAX_TEXT_BYTES
) -> Table:
    """A CSV file with a header that has the ``required`` columns. Titles above it are passed."""
    rows = read_rows(path, limit)
    top = rows[:_HEADER_WITHIN]
    wanted = {_fold(name) for name in required}
    widest = max((len(row.cells) for row in top), default=0)
    for place, row in enumerate(top):
        if wanted <= set(map(_fold, row.cells)) and (wanted or len(row.cells) == widest):
            return table_from(path, rows[place:])
    found = next((row.cells for row in top if len(row.cells) == widest), ())
    raise DataError(
        f"{path}: needs a header with the columns {inline(required)}, "
        f"but has {inline(found) or 'no rows'}. Add or correct the header."
    )


def table_from(path: Path, rows: Sequence[Row]) -> Table:
    """The first row is the header."""
    header = rows[0].cells
    return Table(path, header, tuple(_padded(path, row, len(header)) for row in rows[1:]))


def _fold(title: str) -> str:
    return "_".join(title.casefold().split())


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, tuple(cells))


def _fit(text: str, delimiter: str) -> tuple[int, bool]:
    """How many of the first rows this delimiter cuts. In a tie, commas are decimal commas."""
    top = itertools.islice(_rows(text[: 2**16], delimiter), 100)
    return sum(len(row.cells) > 1 for row in top), delimiter != ","


def _padded(path: Path, row: Row, width: int) -> Row:
    if len(row.cells) > width:
        raise DataError(
            f"{path}, line {row.line}: has {len(row.cells)} cells, but the header has {width}. "
            "Put quotes around a cell that holds the delimiter."
        )
    return Row(row.line, row.cells + ("",) * (width - len(row.cells)))
