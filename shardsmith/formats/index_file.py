"""Read the .idx of a RecordIO or TFRecord shard: two whole numbers on each line."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.storage.files import (
    open_file,
    read_head,
)
from shardsmith.storage.text import encoding_of

_LINE = re.compile(r'[\s"]*\+?(\d{1,19})(?:\.0)?[\s",;|]+\+?(\d{1,19})(?:\.0)?[\s",;|]*', re.ASCII)
_BLANK = re.compile(r'[\s",;|]*')
_LINE_CHARACTERS = 4096
_TITLES_AT_MOST = 5


@dataclass(frozen=True)
class IndexFile:
    """A text index.

    ``needs`` names a line's two numbers; ``fix`` is what to do about a bad file.
    """

    path: Path
    needs: str
    fix: str

    def columns(self) -> tuple[Ints, Ints]:
        """The first and the second number of each entry, in the file's order."""
        read_head(self.path)
        if (pairs := self._as_programs_write_it()) is None:
            numbers = (number for _, *pair in self._entries() for number in pair)
            pairs = np.fromiter(numbers, np.int64).reshape(-1, 2)
        if not len(pairs):
            raise DataError(f"{self.path}: lists no records. {self.fix}")
        return pairs[:, 0], pairs[:, 1]

    def line_numbers(self) -> Ints:
        """The line of each entry, for messages."""
        return np.fromiter((line for line, _, _ in self._entries()), np.int64)

    def _as_programs_write_it(self) -> Ints | None:
        """The numbers of a plain file, read at once.

        None if a spreadsheet saved it or a line is bad.
        """
        with contextlib.suppress(ValueError, Warning), warnings.catch_warnings():
            warnings.simplefilter("error")  # older NumPy only warns that it cuts 1.5 to 1
            pairs = np.loadtxt(self.path, np.int64, comments=None, ndmin=2, encoding="ascii")
            if pairs.shape[1] == 2 and pairs.min() >= 0:
                return pairs
        return None

    def _entries(self) -> Iterator[tuple[int, int, int]]:
        encoding = encoding_of(read_head(self.path))
        with open_file(self.path) as raw, io.TextIOWrapper(raw, encoding, "replace") as file:
            has_begun = False
            for number, line in enumerate(iter(lambda: file.readline(_LINE_CHARACTERS), ""), 1):
                if (pair := _LINE.fullmatch(line)) and max(map(int, pair.groups())) < 2**63:
                    has_begun = True
                    yield number, int(pair[1]), int(pair[2])
                    continue
                is_title = number <= _TITLES_AT_MOST and line.lstrip(' "#')[:1].isalpha()
                if not _BLANK.fullmatch(line) and (has_begun or not is_title):
                    raise DataError(
                        f"{self.path}, line {number}: has {line.strip()[:40]!r}, "
                        f"but needs {self.needs}. {self.fix}"
                    )
