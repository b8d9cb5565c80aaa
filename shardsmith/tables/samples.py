"""Find the image, the label and the split among the columns of a table of samples."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.images.sniff import is_any_image, is_image_name
from shardsmith.storage.text import Row, Table, folded, stream_lines, top_rows

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl")

_IMAGE_TITLES = ("path", "filepath", "imagepath", "filename", "file", "image")
LABEL_TITLES = ("label", "class", "target", "classid", "category", "labels")
_ID_TITLE = re.compile(r".*(id|name)|id.*|img|images")
# What programs and spreadsheets write for want of a value.
NO_VALUE = re.compile(r"|nan|n/?a|<na>|null|[-?]|#n/a|#[a-z/0]+[!?]", re.I)
_ID = re.compile(r"\S*\d\S*")
_NO_LABEL = re.compile(r"id|index|(note|comment|remark)s?")
_SPLIT_TITLES = ("split", "set", "subset", "dataset", "partition", "phase", "stage", "usage")
# Under these titles, such codes may stand for the splits, in some order.
_CODED_TITLES = ("set", "subset", "partition")
_CODES = {"", "0", "1", "2", "tr", "trn", "va", "te", "ts", "tst"}
# A true-or-false column: is_valid, is_test, is_training_image.
_FLAG_TITLE = re.compile(
    r"(?:is|in(?!valid(?!ation))|for)(train|val|test)(ing|id|idation)?(set|image)?"
)
_SURE_TITLE = re.compile(f"split|{_FLAG_TITLE.pattern}")
_TRUTH = {
    **dict.fromkeys(("true", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "0", "0.0"), False),
}
_PATH_AND_LABEL = ("path", "label")
_ROWS_SAMPLED = 100
_NO_OPINION, _NOT_TRAIN = -1, -2


class Cells(list[str]):
    """A text for each row. ``place(row)`` is its table and line, for a message."""

    def __init__(self, texts: Iterable[str], place: Callable[[int], str]) -> None:
        super().__init__(texts)
        self.place = place

    def take(self, rows: Ints) -> "Cells":
        return Cells(map(self.__getitem__, rows), lambda row: self.place(int(rows[row])))

    def unify_spelling(self, title: str) -> None:
        """Give equal text one encoding, and refuse Cat beside cat, which would count as two."""
        first_of: dict[str, str] = {}
        same_as: dict[str, str] = {}
        for text in dict.fromkeys(self):
            key = " ".join(normalize("NFKC", text).casefold().rstrip(".\0").split()) or text
            if (first := first_of.setdefault(key, text)) == text:
                continue
            if normalize("NFC", first) != normalize("NFC", text):
                raise DataError(
                    f"{self.place(self.index(text))}: {title} is {text!r}, but {first!r} in "
                    f"{self.place(self.index(first))}. Spell them alike, or give "
                    "--literal-labels if they differ on purpose."
                )
            same_as[text] = first
        if same_as:
            self[:] = [same_as.get(text, text) for text in self]


@dataclass(frozen=True)
class _Words(Table):
    """Lines of a path and a label, with only space between them. Either may hold spaces."""

    def __iter__(self) -> Iterator[Row]:
        for number, line in enumerate(stream_lines(self.path, None), start=1):
            if number > self.header.line and line.strip():
                path, label = _path_and_label(line.strip())
                cells = label.rsplit(maxsplit=1) if len(self.header.cells) > 2 else [label]
                yield Row(number, (path, *cells, "", "")[: len(self.header.cells)])


@dataclass(frozen=True)
class _JsonLines(Table):
    """An object on each line. Its keys are the columns."""

    def __iter__(self) -> Iterator[Row]:
        for number, fields in _objects(self.path):
            values = (fields.get(title) for title in self.header.cells)
            yield Row(number, tuple(map(_as_cell, values)))


def open_table(path: Path, keys: Sequence[str] = ()) -> Table:
    """A CSV, a list of paths and labels, or JSON lines. ``keys`` are titles that it has."""
    if path.suffix.lower() == ".jsonl":
        titles = dict.fromkeys(key for _, fields in _objects(path) for key in fields)
        return _JsonLines(path, Row(0, tuple(titles)))
    top = top_rows(path, limit=None)
    for place, row in enumerate(top):
        titles_here = set(map(folded, row.cells))
        is_known = all(titles_here.intersection(each) for each in (_IMAGE_TITLES, LABEL_TITLES))
        if is_known or (keys and titles_here >= set(map(folded, keys))):
            return Table(path, row)
        if _begins_with_path(row):
            return _from_first_path(path, top[:place], top[place:])
    header = max(top, key=lambda row: len(row.cells), default=Row(0, ()))
    if len(header.cells) == 1 and len(words := header.cells[0].split()) == 2:  # ids and labels
        is_titled = folded(words[1]) in LABEL_TITLES
        return _Words(path, Row(header.line - (not is_titled), _PATH_AND_LABEL))
    if len(header.cells) < 2 or any(map(is_image_name, header.cells)):
        raise _no_header(path, top)
    if len(header.cells) == 2 and _is_sample(header, top):
        # Above it, an id that lacks its label is no title.
        first = next(row for row in top if row is header or _ID.fullmatch(row.cells[0]))
        return Table(path, Row(first.line - 1, _PATH_AND_LABEL))
    return Table(path, header)


def _begins_with_path(row: Row) -> bool:
    first = row.cells[0]
    is_line = len(row.cells) == 1 and is_any_image(_path_and_label(first)[0])
    return is_line or is_any_image(first)


def _from_first_path(path: Path, above: list[Row], rows: list[Row]) -> Table:
    """A table whose ``rows`` begin with paths, below no header that is known by its titles."""
    header = max(reversed(above), key=lambda row: len(row.cells), default=Row(0, ()))
    plain = Row(rows[0].line - 1, _PATH_AND_LABEL)
    if not (widths := {len(row.cells) for row in rows if is_any_image(row.cells[0])} - {1}):
        return _with_split(_Words(path, plain))
    if len(header.cells) > 2 or any(map(may_give_split, header.cells)):
        return Table(path, header)
    if widths != {2}:
        raise _no_header(path, [*above, *rows])
    return Table(path, plain)


def _with_split(table: _Words) -> Table:
    """With a third column, if every line ends in a split's word after its label."""
    wider = _Words(table.path, Row(table.header.line, (*_PATH_AND_LABEL, "split")))
    return wider if _columns_of_splits(wider, [2]) else table


def _is_sample(row: Row, top: list[Row]) -> bool:
    """Whether a first row is an id and a label: titles seldom hold digits, and do not recur."""
    below = {each.cells[-1] for each in top if each.line > row.line}
    is_word_over_numbers = (
        row.cells[1].isalpha()
        and not NO_VALUE.fullmatch(row.cells[1])
        and all(map(str.isdecimal, below))
    )
    if is_word_over_numbers or folded(row.cells[1]) in LABEL_TITLES:
        return False
    return row.cells[1] in below or row.cells[1].isdecimal() or bool(_ID.fullmatch(row.cells[0]))


def _no_header(path: Path, top: list[Row]) -> DataError:
    return DataError(
        f"{path}: needs the columns path and label, but begins with "
        f"{inline(top[0].cells) if top else 'nothing'}. Name them so in its header."
    )


def image_and_label(table: Table, image_key: str | None, label_key: str | None) -> tuple[int, int]:
    """The places of the two columns: as named, by a usual title, or the only one that can be."""
    titles = list(map(folded, table.header.cells))
    image = _titled(table, [image_key] if image_key else [t for t in _IMAGE_TITLES if t in titles])
    label = _titled(table, [label_key] if label_key else [t for t in LABEL_TITLES if t in titles])
    taken = {image, label, *split_columns(table)}
    free = [place for place, title in enumerate(titles) if title and place not in taken]
    if image is None:
        rows = list(itertools.islice(table, _ROWS_SAMPLED))
        named = [place for place in free if any(is_image_name(row.cells[place]) for row in rows)]
        ids = [place for place in free if _ID_TITLE.fullmatch(titles[place])]
        plain_ids = [place for place in ids if titles[place] in ("id", "imageid")]
        image = _only(table, named or plain_ids or ids or free, "image", "--image-key")
    if label is None:
        others = [
            place for place in free if place != image and not _NO_LABEL.fullmatch(titles[place])
        ]
        label = _only(table, others, "label", "--label-key")
    return image, label


def split_columns(table: Table) -> list[int]:
    """The places of the columns that may give the split, by their titles or else by their cells."""
    titles = table.header.cells
    titled = [place for place, title in enumerate(titles) if may_give_split(title)]
    if any(_SURE_TITLE.fullmatch(folded(titles[place])) for place in titled):
        return titled
    # A column such as dataset or stage may be about something else.
    others = [place for place, title in enumerate(titles) if folded(title) not in LABEL_TITLES]
    found = _columns_of_splits(table, others if len(titles) > 2 else [])
    return titled if set(titled) & set(found) else [*titled, *found]


def _columns_of_splits(table: Table, places: Sequence[int]) -> list[int]:
    """Those that hold the words for training and for another split, and at most one stray value."""
    seen = {place: set[str]() for place in places}

    def splits(cells: set[str]) -> dict[str, str]:
        return named_splits(filter(str.isalpha, cells))

    for row in table:
        for place in [each for each in seen if row.cells[each] not in seen[each]]:
            seen[place].add(row.cells[place])
            if len(splits(seen[place])) < len(seen[place]) - 1:
                del seen[place]
        if not seen:
            break
    return [place for place, own in seen.items() if set(splits(own).values()) > {"train"}]


def may_give_image(title: str) -> bool:
    return folded(title) in _IMAGE_TITLES or bool(_ID_TITLE.fullmatch(folded(title)))


def may_give_split(title: str) -> bool:
    title = folded(title)
    return title in _SPLIT_TITLES or title.endswith("split") or bool(_FLAG_TITLE.fullmatch(title))


def may_be_flag(title: str) -> bool:
    """Whether it is a split's bare word, such as test, which may as well mean something else."""
    return bool(_FLAG_TITLE.fullmatch(f"is{folded(title)}"))


def read_splits(columns: dict[str, Cells]) -> Ints | None:
    """Each row's place in `SPLITS`, from the `split_columns` by title. None if they give none."""
    found: Ints | None = None
    for title, cells in columns.items():
        if (own := _splits_in(title, cells)) is None:
            continue
        if found is None:
            found = own
            continue
        low, high = np.minimum(found, own), np.maximum(found, own)
        if (clashes := ((low >= 0) & (low != high)) | ((low == _NOT_TRAIN) & (high == 0))).any():
            raise DataError(
                f"{cells.place(int(clashes.argmax()))}: the columns {inline(list(columns))} give "
                "different splits. Remove or rename all but one."
            )
        found = np.where(high == _NO_OPINION, low, high)
    if found is None:
        return None
    return np.where(found == _NOT_TRAIN, SPLITS.index("test"), np.maximum(found, 0))


def _splits_in(title: str, cells: Cells) -> Ints | None:
    values = list(dict.fromkeys(cells))
    if may_be_flag(title):
        if {_TRUTH.get(value.lower()) for value in values} == {True, False}:
            raise DataError(
                f"{cells.place(0)}: the column {title} is true or false, and may give the split. "
                f"Rename it to is_{title} if it does. If not, give --source-rules v1."
            )
        if not named_splits(values):
            return None
    if flag := _FLAG_TITLE.fullmatch(folded(title)):
        split = SPLITS.index(flag[1])
        meaning = {True: split, False: _NO_OPINION if split else _NOT_TRAIN}
        code = {v: meaning[_TRUTH[v.lower()]] for v in values if v.lower() in _TRUTH}
        expected = "true or false"
    else:
        code = {value: SPLITS.index(split) for value, split in named_splits(values).items()}
        expected = "train, val or test"
        is_coded = folded(title) in _CODED_TITLES and set(map(str.lower, values)) <= _CODES
        if not (code or is_coded or folded(title) == "split"):
            return None  # a set of another kind
    if wrong := [value for value in values if value not in code]:
        raise DataError(
            f"{cells.place(cells.index(wrong[0]))}: {title} is {wrong[0]!r}, but must be "
            f"{expected}. Correct it, or rename the column if it is not the split."
        )
    return np.fromiter(map(code.__getitem__, cells), np.int8, len(cells))


def _titled(table: Table, titles: Sequence[str]) -> int | None:
    return table.place(titles[0]) if titles else None


def _only(table: Table, places: list[int], what: str, flag: str) -> int:
    if len(places) != 1:
        raise DataError(
            f"{table.path}: it is unclear which of its columns ({inline(table.header.cells)}) "
            f"gives the {what}. Name it with {flag}."
        )
    return places[0]


def _path_and_label(line: str) -> tuple[str, str]:
    """Cut after the first word that ends as an image's name does, or else after an id."""
    words = list(re.finditer(r"\S+", line))
    last = words[0] if len(words) == 1 or _ID.fullmatch(words[0][0]) else words[-2]
    end = next((word for word in words if is_any_image(word[0].strip('"'))), last).end()
    return line[:end].strip('"'), line[end:].strip().strip('"')


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(stream_lines(path, None), start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except (RecursionError, ValueError):
            fields = None
        if not isinstance(fields, dict):
            raise DataError(f"{path}, line {number}: is no JSON object. Put one on each line.")
        yield number, fields


def _as_cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return json.dumps(value, ensure_ascii=False)
