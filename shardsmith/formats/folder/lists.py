"""The splits of a tree of class folders that has them in lists, as Food-101's test.txt."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.core.progress import counted, log
from shardsmith.formats.folder.labels import lone_path, tables_in
from shardsmith.formats.folder.layout import FolderLayout
from shardsmith.formats.table import ImageFinder
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.text import Table, read_words
from shardsmith.storage.walk import Folder
from shardsmith.tables.samples import Cells, open_table, read_splits, split_columns

_FILES_OF_NOTES = 100
_ROWS_SAMPLED = 1000
_OF_SPLITS = ("split", "splits")
_OR_BY_FOLDERS = "or give --levels label to go by the folders alone."


@dataclass
class ListedSplits:
    """The split of each image that is to be read, and the files that say so."""

    split_of: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


def listed_splits(path: Path, top: Folder, layout: FolderLayout) -> ListedSplits | None:
    """What a list for each split says, or a table's column. None if nothing holds an image out.

    The images that no list has are for training, unless a list says which those are.
    """
    if len(layout.splits) > 1 or layout.flat:
        return None
    images = _Images(layout)
    notes = [f for each in lone_path(top) for f in each.folders if f.depth < 0]
    few = [each for each in notes if len(each.others) <= _FILES_OF_NOTES]  # not one for each image
    names = tables_in([*lone_path(top), *few])
    words = named_splits(name.rpartition("/")[2] for name in names)
    split_of = {path / name: words.get(name.rpartition("/")[2]) for name in names}

    def read(file: Path) -> dict[str, str]:
        split = split_of[file]
        return dict.fromkeys(_listed(file, images), split) if split else _marked(file, images)

    found = {file: read(file) for file, split in split_of.items() if split != "train"}
    if not any(found.values()):
        for name in (name for name in names if Path(name).stem.lower().endswith(_OF_SPLITS)):
            log.warning(
                "%s: holds no image out by name, so all are for training. To keep its split, "
                "give a table of path, label and split as the source.",
                path / name,
            )
        return None
    found |= {file: read(file) for file, split in split_of.items() if split == "train"}
    listed = ListedSplits(_joined(found), [file for file, own in found.items() if own])
    if "train" not in listed.split_of.values():
        listed.split_of = dict.fromkeys(images.names, "train") | listed.split_of
    elif others := [name for name in images.names if name not in listed.split_of]:
        log.warning(
            "%s: no split lists %s, such as %s, so those are left out.",
            *(path, counted(len(others), "image"), others[0]),
        )
    return listed


class _Images:
    """The images of a tree, which most trees never need to look up."""

    def __init__(self, layout: FolderLayout) -> None:
        self._folders = [each.folder for each in layout.classes]

    @functools.cached_property
    def names(self) -> list[str]:
        below = (each for folder in self._folders for each in folder.walk())
        return [name for each in below for name in each.wanted if is_image_name(name)]

    @functools.cached_property
    def _finder(self) -> ImageFinder:
        return ImageFinder(self.names)

    def matching(self, cells: Iterable[str]) -> list[str]:
        """Those that the first cell to name any may mean. Its path may begin above the tree."""
        for cell in (cell for cell in cells if not cell.isdecimal()):  # a label, or a line number
            parts = cell.replace("\\", "/").split("/")
            for start in range(max(len(parts) - 1, 1)):
                if found := self._finder.find("/".join(parts[start:])):
                    return [self.names[row] for row in found]
        return []

    def one(self, cells: Iterable[str], place: str) -> str | None:
        if len(found := self.matching(cells)) > 1:
            raise DataError(
                f"{place}: may mean any of {inline(found, 4)}. "
                f"Write its class folder too, {_OR_BY_FOLDERS}"
            )
        return next(iter(found), None)


def _listed(file: Path, images: _Images) -> Iterator[str]:
    """The images in a list. A line may hold a label too, and a name may hold spaces."""
    rows = []
    with contextlib.suppress(DataError):  # it is no text
        rows = read_words(file, limit=None)
    for line, cells in rows:
        spaced = (" ".join(cells), " ".join(cells[:-1]))
        if name := images.one(filter(None, (*spaced, *cells)), f"{file}, line {line}"):
            yield name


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
    rows = list(table)

    def place(row: int) -> str:
        return f"{table.path}, line {rows[row].line}"

    columns = {table.header.cells[n]: Cells((r.cells[n] for r in rows), place) for n in places}
    if (splits := read_splits(columns)) is None or not splits.any():
        return {}
    named = (images.one(row.cells, place(number)) for number, row in enumerate(rows))
    return {name: SPLITS[split] for name, split in zip(named, splits, strict=True) if name}


def _joined(found: dict[Path, dict[str, str]]) -> dict[str, str]:
    """Lists that overlap are alternatives, such as the folds of a benchmark."""
    split_of: dict[str, str] = {}
    for file, own in found.items():
        for name, split in own.items():
            if split_of.setdefault(name, split) != split:
                first = next(each for each in found if name in found[each])
                raise DataError(
                    f"{file}: has {name} for {split}, but {first.name} has it for "
                    f"{split_of[name]}. Keep the lists of one division, {_OR_BY_FOLDERS}"
                )
    return split_of
