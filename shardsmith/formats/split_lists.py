"""The splits of images that have them in lists, as Food-101's test.txt, or in a table's column."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.core.progress import counted, log
from shardsmith.formats.table import ImageFinder
from shardsmith.storage.text import Row, Table, read_words
from shardsmith.tables.samples import Cells, may_give_image, open_table, read_splits, split_columns

_ROWS_SAMPLED = 1000
_OF_SPLITS = ("split", "splits")
# CUB-200 and NABirds: lines of an id and whether it is for training, and of an id and a path.
_FLAGS_BY_ID, _PATHS_BY_ID = "train_test_split.txt", "images.txt"


@dataclass
class ListedSplits:
    """The split of each image that is to be read, and the files that say so."""

    split_of: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def listed_splits(
    tables: Sequence[Path], names: Callable[[], list[str]], otherwise: str
) -> ListedSplits | None:
    """What ``tables`` say of the images ``names()``. None if they hold no image out.

    The images that no list has are for training, unless a list says which those are.
    ``otherwise`` tells a user how to do without the lists.
    """
    images, words = _Images(names, otherwise), named_splits(file.name for file in tables)

    def read(file: Path) -> dict[str, str]:
        if split := words.get(file.name):
            return dict.fromkeys(filter(None, images.in_list(file, _words(file))), split)
        if file.name == _FLAGS_BY_ID and file.with_name(_PATHS_BY_ID) in tables:
            return _flagged(file, images)
        return _marked(file, images)

    found = {file: read(file) for file in tables if words.get(file.name) != "train"}
    if all(split == "train" for own in found.values() for split in own.values()):
        _refuse_unread([file for file, own in found.items() if not own], otherwise)
        return None
    found |= {file: read(file) for file in tables if file not in found}
    found = {file: own for file, own in found.items() if own}
    keys = [file.with_name(_PATHS_BY_ID) for file in found if file.name == _FLAGS_BY_ID]
    listed = ListedSplits(_joined(found, otherwise), [*found, *(k for k in keys if k in tables)])
    if "train" not in listed.split_of.values():
        listed.split_of = dict.fromkeys(images.names, "train") | listed.split_of
    elif others := [name for name in images.names if name not in listed.split_of]:
        log.warning(
            "%s: no split lists %s, such as %s, so those are left out.",
            *(listed.files[0].parent, counted(len(others), "image"), others[0]),
        )
    return listed


def _refuse_unread(files: list[Path], otherwise: str) -> None:
    for file in files:
        if file.stem.lower().endswith(_OF_SPLITS):
            raise DataError(
                f"{file}: seems to hold a split, but gives no image's by its name. "
                f"Write it as a CSV with the columns path and split, or {otherwise}."
            )


class _Images:
    """The images of a tree, which most trees never need to look up."""

    def __init__(self, names: Callable[[], list[str]], otherwise: str) -> None:
        self._list, self._otherwise = names, otherwise

    @functools.cached_property
    def names(self) -> list[str]:
        return self._list()

    @functools.cached_property
    def _finder(self) -> ImageFinder:
        return ImageFinder(self.names)

    def in_list(self, file: Path, rows: list[Row]) -> list[str | None]:
        """The image of each line. A line may hold a label too, and a name may hold spaces."""
        joined = [Row(n, (" ".join(cells), " ".join(cells[:-1]), *cells)) for n, cells in rows]
        return self.in_rows(file, joined, [2])

    def in_rows(self, file: Path, rows: list[Row], id_columns: Sequence[int]) -> list[str | None]:
        """The image that each row names. Only where none does may a bare number be a name."""
        found = [
            self._one((cell for cell in cells if not cell.isdecimal()), file, line)
            for line, cells in rows
        ]
        for column in () if any(found) else id_columns:
            if self._are_ids([row.cells[column] for row in rows]):
                return [self._one([cells[column]], file, line) for line, cells in rows]
        return found

    def _are_ids(self, cells: list[str]) -> bool:
        """Labels recur, and line numbers are not the names of one image each."""
        named = sum(len(self._finder.find(cell)) == 1 for cell in cells)
        return len(set(cells)) == len(cells) < 2 * named

    def matching(self, cells: Iterable[str]) -> list[str]:
        """Those that the first cell to name any may mean. Its path may begin above the tree."""
        for cell in filter(None, cells):
            parts = cell.replace("\\", "/").split("/")
            for start in range(max(len(parts) - 1, 1)):
                if found := self._finder.find("/".join(parts[start:])):
                    return [self.names[row] for row in found]
        return []

    def _one(self, cells: Iterable[str], file: Path, line: int) -> str | None:
        if len(found := self.matching(cells)) > 1:
            raise DataError(
                f"{file}, line {line}: may mean any of {inline(found, 4)}. "
                f"Write its folder too, or {self._otherwise}."
            )
        return next(iter(found), None)


def _words(file: Path) -> list[Row]:
    with contextlib.suppress(DataError):  # it is no text
        return read_words(file, limit=None)
    return []


def _flagged(file: Path, images: _Images) -> dict[str, str]:
    """The split of each image, by its id."""
    paths = _words(keys := file.with_name(_PATHS_BY_ID))
    found = zip(paths, images.in_list(keys, [Row(n, c[1:] or c) for n, c in paths]), strict=True)
    image_of, split_of = {row.cells[0]: name for row, name in found}, {}
    for line, (key, *flag) in _words(file):
        if key not in image_of or flag not in (["0"], ["1"]):
            raise DataError(
                f"{file}, line {line}: needs an id from {keys.name}, and then 1 for training or 0 "
                "for test. Copy both files again."
            )
        if name := image_of[key]:
            split_of[name] = "train" if flag == ["1"] else "test"
    return split_of


def _marked(file: Path, images: _Images) -> dict[str, str]:
    """The split of each image in a table, if a column gives it."""
    try:
        table = open_table(file)
        places = split_columns(table)
    except DataError:  # it is no table
        return {}
    top = itertools.islice(table, _ROWS_SAMPLED if places else 0)
    return _by_column(table, places, images) if any(images.matching(r.cells) for r in top) else {}


def _by_column(table: Table, places: list[int], images: _Images) -> dict[str, str]:
    rows, titles = list(table), table.header.cells

    def place(row: int) -> str:
        return f"{table.path}, line {rows[row].line}"

    named = images.in_rows(table.path, rows, [n for n, t in enumerate(titles) if may_give_image(t)])
    columns = {titles[n]: Cells((row.cells[n] for row in rows), place) for n in places}
    if not any(named) or (splits := read_splits(columns)) is None:
        return {}
    return {name: SPLITS[split] for name, split in zip(named, splits, strict=True) if name}


def _joined(found: dict[Path, dict[str, str]], otherwise: str) -> dict[str, str]:
    """Lists that overlap are alternatives, such as the folds of a benchmark."""
    split_of: dict[str, str] = {}
    for file, own in found.items():
        for name, split in own.items():
            if split_of.setdefault(name, split) != split:
                first = next(each for each in found if name in found[each])
                raise DataError(
                    f"{file}: has {name} for {split}, but {first.name} has it for "
                    f"{split_of[name]}. Keep the lists of one division, or {otherwise}."
                )
    return split_of
