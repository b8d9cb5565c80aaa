"""The list of samples that ``exclude`` names."""

import bisect
import fnmatch
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import inline
from shardsmith.core.index import SampleIndex
from shardsmith.core.progress import counted, log
from shardsmith.policy.filters import Dropped
from shardsmith.storage.text import read_lines

# A comment, Excel's note of its delimiter, or a column's title.
_NO_ENTRY = re.compile(r"#.*|sep=.?|(file|image|sample)?[ _]?(path|name)?s?", re.IGNORECASE)


def excluded(path: Path, index: SampleIndex, rows: Ints) -> Iterator[Dropped]:
    """The filter for ``exclude``: each line of the file is a sample's name, or a glob of names."""
    named = sorted((_normal(index.name(row)), row) for row in range(len(index)))
    exact, unmatched = [], []
    for number, line in read_lines(path, limit=None):
        entry = _normal(_unquoted(line))
        if found := [row for name, row in _beginning(named, entry, exactly=True)]:
            exact += found
        elif not _NO_ENTRY.fullmatch(entry):
            pattern = f"{entry}*" if entry.endswith("/") else entry
            matches = re.compile(fnmatch.translate(pattern)).match
            near = _beginning(named, re.split(r"[*?[]", pattern)[0])
            if found := [row for name, row in near if matches(name)]:
                yield Dropped(np.array(found), f"is excluded by {entry}")
            else:
                unmatched.append(f"{line} (line {number})")
    yield Dropped(np.array(exact, np.int64), "is excluded by name")
    if unmatched:
        log.warning(
            "%s: no sample matches %s: %s. Samples have names such as %s.",
            *(path, counted(len(unmatched), "entry", "entries"), inline(unmatched), index.name(0)),
        )


def _beginning(
    named: list[tuple[str, int]], prefix: str, exactly: bool = False
) -> list[tuple[str, int]]:
    """The sorted names that begin with ``prefix``, or that are ``prefix``."""
    end = prefix + ("\0" if exactly else "\U0010ffff")
    return named[bisect.bisect_left(named, (prefix,)) : bisect.bisect_left(named, (end,))]


def _unquoted(line: str) -> str:
    """A spreadsheet pads a row with delimiters, and quotes a name that holds one."""
    cell = line.strip(",;\t ")
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"').strip() if is_quoted else cell


def _normal(name: str) -> str:
    """One spelling for Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
