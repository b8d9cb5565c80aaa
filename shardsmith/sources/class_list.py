"""What the parameter ``classes`` lists."""

import re
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.params import named_file
from shardsmith.core.text import read_lines
from shardsmith.policy.classes.match import SYNSET
from shardsmith.policy.classes.named import NAMED_SUBSETS

_HEADERS = frozenset({"class", "classes", "id", "label", "labels", "name", "synset", "wnid"})
_IDENTIFIER = re.compile(r"n?[0-9]+")
_SPREADSHEET_NUMBER = re.compile(r"[0-9]+[.,]0+")


def listed_classes(classes: tuple[str, ...]) -> list[str]:
    """From a file with a class on each line, the name of a published subset, or the list itself."""
    if path := named_file(classes):
        return read_class_file(path)
    words = [word.strip() for word in classes if word.strip()]
    if len(words) == 1 and words[0].lower() in NAMED_SUBSETS:
        return list(NAMED_SUBSETS[words[0].lower()])
    if len(words) == 1 and ("/" in words[0] or words[0].lower().endswith((".txt", ".csv"))):
        raise DataError(
            f"{words[0]}: classes names this file, but it does not exist. Check the path."
        )
    if not words:
        raise DataError("classes is empty. List some classes, or leave it out.")
    return words


def read_class_file(path: Path) -> list[str]:
    lines = [line for _, line in read_lines(path) if not line.startswith("#")]
    words = list(filter(None, map(_word, lines)))
    top = [place for place, word in enumerate(words[:5]) if word.casefold() in _HEADERS]
    if top and top[0] == 0:
        words = words[1:]
    # Above a list of numbers or WordNet ids, words can only be a title.
    first = next((place for place, word in enumerate(words) if _IDENTIFIER.fullmatch(word)), 0)
    is_title = all(" " in word or word.casefold() in _HEADERS for word in words[:first])
    if is_title and all(map(_IDENTIFIER.fullmatch, words[first:])):
        words = words[first:]
    if not words:
        raise DataError(f"{path}: lists no classes. Put one on each line.")
    return words


def _word(line: str) -> str:
    word = line.strip(",;\t ").strip('"').strip()
    if SYNSET.fullmatch(word[:9]) and not word[9:10].isalnum():  # "n01440764 tench, Tinca tinca"
        return word[:9]
    return re.split("[.,]", word)[0] if _SPREADSHEET_NUMBER.fullmatch(word) else word
