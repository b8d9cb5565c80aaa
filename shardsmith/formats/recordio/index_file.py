"""Read an .idx: a key and an offset on each line."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.decimals import separated_numbers
from shardsmith.core.errors import DataError
from shardsmith.core.impostors import read_head
from shardsmith.core.text import encoding_of

REMEDY = "Use the .idx that was written with this .rec, or delete it to have the .rec walked."

_LINE = re.compile(r'[\s"]*\+?(\d{1,19})(?:\.0)?[\s",;|]+\+?(\d{1,19})(?:\.0)?[\s",;|]*', re.ASCII)
_BLANK = re.compile(r'[\s",;|]*')
_LINE_CHARACTERS = 4096
_TITLES_AT_MOST = 5
_BYTES_AT_ONCE = 2**18


def read_index(path: Path) -> tuple[Ints, Ints]:
    """Keys and offsets, in the file's order."""
    read_head(path)  # raises for what only stands in for the file
    if (pieces := _plain_pairs(path)) is None:  # a spreadsheet saved it, or a line is bad
        pieces = [np.fromiter((n for _, *pair in _entries(path) for n in pair), np.int64)]
    if not any(map(len, pieces)):
        raise DataError(f"{path}: lists no records. {REMEDY}")
    keys, offsets = ([piece[first::2] for piece in pieces] for first in (0, 1))
    narrow = np.min_scalar_type(max(piece.max() for piece in keys))
    return np.concatenate(keys, dtype=narrow, casting="unsafe"), np.concatenate(offsets)


def _plain_pairs(path: Path) -> list[Ints] | None:
    """Keys and offsets in turn, if every line is two numbers with one tab or space between."""
    pieces: list[Ints] = []
    with path.open("rb") as file:
        while text := file.read(_BYTES_AT_ONCE) + file.readline(_LINE_CHARACTERS):
            text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
            numbers = separated_numbers(text, b"\t\n" if b"\t" in text[:20] else b" \n")
            if numbers is None:
                return None
            pieces.append(numbers)
    return pieces


def bad_entry(path: Path, entry: int, cause: str) -> DataError:
    """The error for the pair that `read_index` gave at this place."""
    line, _, _ = next(itertools.islice(_entries(path), entry, None))
    return DataError(f"{path}, line {line}: {cause} {REMEDY}")


def _entries(path: Path) -> Iterator[tuple[int, int, int]]:
    with path.open(encoding=encoding_of(read_head(path)), errors="replace") as file:
        has_begun = False
        for number, line in enumerate(iter(lambda: file.readline(_LINE_CHARACTERS), ""), start=1):
            if (pair := _LINE.fullmatch(line)) and max(map(int, pair.groups())) < 2**63:
                has_begun = True
                yield number, int(pair[1]), int(pair[2])
                continue
            is_title = number <= _TITLES_AT_MOST and line.lstrip(' "#')[:1].isalpha()
            if not _BLANK.fullmatch(line) and (has_begun or not is_title):
                raise DataError(
                    f"{path}, line {number}: has {line.strip()[:40]!r}, "
                    f"but needs a key and an offset. {REMEDY}"
                )
