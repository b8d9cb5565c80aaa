"""The list of samples that ``exclude`` names."""

import bisect
import fnmatch
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import inline
from shardsmith.core.index import SampleIndex
from shardsmith.core.progress import counted, log
from shardsmith.policy.filters import Dropped
from shardsmith.storage.names import portable
from shardsmith.storage.text import read_lines

# A comment, Excel's note of its delimiter, or a column's title.
_NO_ENTRY = re.compile(r"#.*|sep=.?|(file|image|sample)?[ _]?(path|name)?s?", re.IGNORECASE)
_FIRST_CELL = re.compile(r'^("(?:[^"]|"")*"|[^,;\t]*)[,;\t].*')


def excluded(path: Path, index: SampleIndex, rows: Ints) -> Iterator[Dropped]:
    """The filter for ``exclude``: each line of the file is a sample's name, or a glob of names."""
    named = sorted((portable(index.name(row)), row) for row in range(len(index)))
    by_reason: dict[str, list[int]] = {}
    unmatched = []
    for number, line in read_lines(path, limit=None):
        # The whole line, since a name may hold a comma; or else the first cell of a table's row.
        entries = [portable(_unquoted(each)) for each in (line, _FIRST_CELL.sub(r"\1", line))]
        for entry in entries:
            reason, found = _matches(named, entry)
            if found:
                by_reason.setdefault(reason, []).extend(found)
                break
        else:
            unmatched += [] if _NO_ENTRY.fullmatch(entry) else [f"{line} (line {number})"]
    yield from (Dropped(np.array(found), reason) for reason, found in by_reason.items())
    if unmatched:
        log.warning(
            "%s: no sample matches %s: %s. Samples have names such as %s.",
            *(path, counted(len(unmatched), "entry", "entries"), inline(unmatched), index.name(0)),
        )


def _matches(named: list[tuple[str, int]], entry: str) -> tuple[str, list[int]]:
    """The reason, and the rows: those with this very name, or else those that the glob fits."""
    if exact := _between(named, entry, entry + "\0"):
        return "is excluded by name", [row for _, row in exact]
    pattern = f"{entry}*" if entry.endswith("/") else entry
    prefix, fits = re.split(r"[*?[]", pattern)[0], re.compile(fnmatch.translate(pattern)).match
    near = _between(named, prefix, prefix + "\U0010ffff") if prefix != pattern else []
    return f"is excluded by {entry}", [row for name, row in near if fits(name)]


def _between(named: list[tuple[str, int]], low: str, high: str) -> list[tuple[str, int]]:
    return named[bisect.bisect_left(named, (low,)) : bisect.bisect_left(named, (high,))]


def _unquoted(line: str) -> str:
    """A spreadsheet pads a row with delimiters, and quotes a name that holds one."""
    cell = line.strip(",;\t ")
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip() if is_quoted else cell
