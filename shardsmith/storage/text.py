"""The one reader of files that people type or save from spreadsheets."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from shardsmith.core.errors import DataError, did_you_mean, inline
from shardsmith.core.limits import MAX_TEXT_BYTES
from shardsmith.storage.files import open_file, read_head, size_of

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20
_LINES_SAMPLED = 100
_WHOLE = re.compile(r"\+?\d{1,19}([.,]00?|([.,]\d{1,19})?[eE][-+]?\d\d?)?")
# Fed to the CSV reader after the last line: an open quote swallows it.
_END = "\x03"


class Row(NamedTuple):
    """The trimmed cells of one line that is not blank."""

    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A CSV file below its header. Each pass reads it afresh, so it may be of any length."""

    path: Path
    header: Row

    def __iter__(self) -> Iterator[Row]:
        """Every row, as wide as the header."""
        top, width = self.header.line, len(self.header.cells)
        for row in _stream_rows(self.path, None):
            if row.line > top:
                yield row if len(row.cells) == width else _padded(self.path, row, width)

    def place(self, name: str) -> int:
        """Which column has this name, in any case."""
        titles = self.header.cells
        places = [place for place, title in enumerate(titles) if folded(title) == folded(name)]
        if len(places) != 1:
            raise DataError(
                f"{self.path}: has {len(places) or 'no'} columns named {name}. "
                f"Its columns are {inline(titles)}.{did_you_mean(name, titles)}"
            )
        return places[0]

    def column(self, name: str) -> list[str]:
        """One column's cells. Equal ones share a string."""
        place, seen = self.place(name), dict[str, str]()
        return [seen.setdefault(row.cells[place], row.cells[place]) for row in self]


def folded(title: str) -> str:
    """One spelling of a column's title: File Name, file_name and FileName are the same."""
    return "".join(title.casefold().replace("_", "").split())


def as_text_cell(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def whole_number(cell: str) -> int | None:
    """Read a spreadsheet's 12, 12.0, 12,00 or 1.2E+01. None for others, such as 12.000."""
    if not _WHOLE.fullmatch(cell):
        return None
    numerator, denominator = Decimal(cell.replace(",", ".")).as_integer_ratio()
    return numerator if denominator == 1 and numerator < 2**63 else None


def encoding_of(head: bytes) -> str:
    """The encoding that a byte-order mark declares, else UTF-8."""
    is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if is_utf16 else "utf-8-sig"


def read_text(path: Path) -> str:
    """A file's text, with plain newlines."""
    return "".join(stream_lines(path, MAX_TEXT_BYTES))


def read_lines(path: Path, limit: int | None = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The number and trimmed text of each line that is not blank."""
    lines = enumerate(map(str.strip, stream_lines(path, limit)), start=1)
    return [(number, line) for number, line in lines if line]


def read_rows(path: Path) -> list[Row]:
    """The rows of a CSV file, whichever of the usual delimiters it has."""
    return list(_stream_rows(path, MAX_TEXT_BYTES))


def read_words(path: Path, limit: int | None = MAX_TEXT_BYTES) -> list[Row]:
    """As `read_rows`, for a file whose columns may also be set apart by spaces alone."""
    return [
        row if len(row.cells) > 1 else Row(row.line, tuple(row.cells[0].split()))
        for row in _stream_rows(path, limit)
    ]


def top_rows(path: Path, limit: int | None = MAX_TEXT_BYTES) -> list[Row]:
    """The rows among which a header is looked for."""
    return list(itertools.islice(_stream_rows(path, limit), _HEADER_WITHIN))


def read_table(
    path: Path, required: Sequence[str] = (), limit: int | None = MAX_TEXT_BYTES
) -> Table:
    """A CSV file with a header that has the ``required`` columns. Titles above it are passed."""
    top, wanted = top_rows(path, limit), set(map(folded, required))
    widest = max(top, key=lambda row: len(row.cells), default=Row(0, ()))
    fitting = [row for row in top if wanted <= set(map(folded, row.cells))]
    if not fitting:
        raise DataError(
            f"{path}: needs a header with the columns {inline(required)}, "
            f"but has {inline(widest.cells) or 'no rows'}. Add or correct the header."
        )
    return Table(path, fitting[0] if wanted else widest)


def stream_lines(path: Path, limit: int | None) -> Iterator[str]:
    """Each line of a text file, in the encoding that its byte-order mark declares."""
    encoding = encoding_of(read_head(path))
    if limit is not None and size_of(path) > limit:
        raise DataError(f"{path}: is over the limit of {limit >> 20} MiB. Is it the right file?")
    not_text = DataError(f"{path}: is not UTF-8 text. Save it as UTF-8.")
    try:
        with open_file(path) as raw, io.TextIOWrapper(raw, encoding) as file:
            for line in file:
                if "\0" in line:
                    raise not_text
                yield line
    except UnicodeError:
        raise not_text from None


def _stream_rows(path: Path, limit: int | None) -> Iterator[Row]:
    lines = stream_lines(path, limit)
    top = list(itertools.islice(lines, _LINES_SAMPLED))
    last = Row(0, ())
    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _fit(top, candidate))
        for row in _rows(itertools.chain(top, lines, [_END]), delimiter):
            if row.cells[-1].endswith(_END):
                if row.cells == (_END,):
                    return
                break
            yield (last := row)
    except csv.Error:  # a cell of over 128 KiB
        pass
    raise DataError(
        f"{path}: a quote opens after line {last.line} and never closes. Remove or double it."
    )


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for raw in reader:
        cells = tuple(map(str.strip, raw))
        while cells and not cells[-1]:
            cells = cells[:-1]
        if cells:
            yield Row(reader.line_num, cells)


def _fit(lines: list[str], delimiter: str) -> tuple[int, bool]:
    """How many rows this delimiter cuts. In a tie, commas are decimal commas."""
    return sum(len(row.cells) > 1 for row in _rows(lines, delimiter)), delimiter != ","


def _padded(path: Path, row: Row, width: int) -> Row:
    if len(row.cells) > width:
        raise DataError(
            f"{path}, line {row.line}: has {len(row.cells)} cells, but the header has {width}. "
            "Put quotes around a cell that holds the delimiter."
        )
    return Row(row.line, row.cells + ("",) * (width - len(row.cells)))
