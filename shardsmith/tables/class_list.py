"""The parameter ``classes``, and what it lists."""

import itertools
import re
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.params import named_file, option
from shardsmith.policy.classes import NAMED_SUBSETS, SYNSET
from shardsmith.storage.files import (
    is_file,
)
from shardsmith.storage.text import read_lines, whole_number

CLASSES = option(
    None,
    "the classes in label order: a named subset such as imagenet100, a file with a class on each "
    "line, or a list; a class is a source label or folder, a WordNet id or a name",
    recorded="file",
    metavar="LIST",
    common=True,
)
SOURCE_LABEL_BASE = option(
    None, "the source's first label, to place WordNet ids where its records lack them"
)

_HEADERS = frozenset({"class", "classes", "id", "label", "labels", "name", "synset", "wnid"})
_IDENTIFIER = re.compile(r"n?[0-9]+")
# A comment, or Excel's note of its delimiter. A spreadsheet's #N/A or #REF! stood for a class.
_REMARK = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$).*|sep=.?")


def listed_classes(classes: tuple[str, ...]) -> list[str]:
    """The classes that a file lists, or a published subset has, or else the list itself."""
    if path := named_file(classes):
        if not is_file(path):
            raise DataError(
                f"{path}: classes names this file, but it does not exist. Check the path."
            )
        return read_class_file(path)
    words = [word.strip() for word in classes if word.strip()]
    if len(words) == 1 and words[0].lower() in NAMED_SUBSETS:
        return list(NAMED_SUBSETS[words[0].lower()])
    if not words:
        raise DataError("classes is empty. List some classes, or leave it out.")
    return words


def read_class_file(path: Path) -> list[str]:
    """A class on each line, below any title and header."""
    lines = [(n, words) for n, line in read_lines(path) if (words := _words(line))]
    words = [word for _, own in lines[_heading_lines(lines) :] for word in own]
    if not words:
        raise DataError(f"{path}: lists no classes. Put one on each line.")
    return words


def _heading_lines(lines: list[tuple[int, list[str]]]) -> int:
    """A title may look like a class's name, so only a header or a gap below it sets it off."""
    firsts = [words[0] for _, words in lines]
    titles = len(list(itertools.takewhile(lambda word: " " in word, firsts)))
    if titles == len(lines):
        return 0
    if firsts[titles].casefold() in _HEADERS:
        return titles + 1
    numbers = [number for number, _ in lines]
    gaps = [place for place in range(1, len(lines)) if numbers[place] > numbers[place - 1] + 1]
    is_set_off = gaps == [titles] and all(map(_IDENTIFIER.fullmatch, firsts[titles:]))
    return titles if is_set_off else 0


def _words(line: str) -> list[str]:
    word = line.strip(",;\t ").strip('"').strip()
    if not word or _REMARK.fullmatch(word):
        return []
    if SYNSET.fullmatch(word[:9]) and not word[9:10].isalnum():
        return SYNSET.findall(word)  # "n01440764 tench, Tinca tinca", or several on one line
    number = None if word.isalnum() else whole_number(word)  # 007 may be a folder's name
    return [word if number is None else str(number)]
