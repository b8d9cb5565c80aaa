"""The splits of images that have them in lists, as Food-101's test.txt, or in a table's column.

A file is a split's list if both its name and its lines say so. Where only one of them does, it is
refused: to pass over it might train on a test set, and to obey it might hold out the wrong images.
"""

import collections
import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, Skipped, named_splits
from shardsmith.core.progress import counted, log
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.files import is_file
from shardsmith.storage.text import Row, Table, read_words, stream_lines, whole_number
from shardsmith.tables.finder import ImageFinder
from shardsmith.tables.samples import (
    TABLE_ENDINGS,
    Cells,
    may_give_image,
    open_table,
    read_splits,
    split_columns,
)

_READ_ENDINGS = (*TABLE_ENDINGS, ".lst", ".list")
LIST_ENDINGS = (*_READ_ENDINGS, ".json", ".mat", ".npy", ".pkl")

# What a list's name may have beside its split, as in testlist01 or TrainImages.
_FILLER = re.compile(r"((list|id|image|img|file|name|set|split|classe?|data)s?)+(?![a-z])", re.I)
_OF_SPLITS = re.compile(r"splits?(?![a-z])", re.I)
# CUB-200 and NABirds: lines of an id and whether it is for training, and of an id and a path.
_FLAGS_BY_ID, _PATHS_BY_ID = "train_test_split.txt", "images.txt"
_OR_NO_LISTS = "or give --no-split-lists to pass over all lists."


@dataclass
class ListedSplits:
    """The split of each image that is to be read, the files that say so, and what they miss."""

    split_of: dict[str, str]
    files: list[Path]
    missing: list[Skipped]


def listed_splits(
    files: Sequence[Path],
    names: Callable[[], list[str]],
    is_sidecar: Callable[[Path], bool] = lambda _: False,
) -> ListedSplits | None:
    """What ``files`` say of the images ``names()``. None if they hold no image out.

    The images that no list has are for training, unless a list says which those are.
    """
    images = _Images(names)
    named, lists = _named_for_splits(files)
    lists = {file for file in lists if named[file] != "test" or not _may_be_of_others(file, images)}
    found = {file: own for file in files if (own := _by_columns(file, images, is_sidecar(file)))}
    held = [file for file in files if file in lists and named[file] != "train"]
    found |= {file: _listed(file, named[file], images) for file in held if file not in found}
    splits = {split for own in found.values() for split in own.values()} - {"train"}
    for file in files:
        if not (found.get(file) or named.get(file) in {"train", *splits} or is_sidecar(file)):
            is_expected = file in lists or (not splits and bool(_OF_SPLITS.search(file.stem)))
            _refuse_doubt(file, named.get(file), is_expected, images)
    if not splits:
        return None
    # A table of notes on some training images does not say that they are all.
    found = {f: own for f, own in found.items() if f in lists or set(own.values()) != {"train"}}
    training = [file for file in files if file in lists and file not in found]
    found |= {file: _listed(file, "train", images) for file in training}
    read = [file for file in found if found[file]]
    keys = [file.with_name(_PATHS_BY_ID) for file in read if _has_flags(file)]
    split_of = _completed(_joined(found), images, read[0].parent)
    return ListedSplits(split_of, [*read, *keys], images.missing)


def lists_naming(files: Sequence[Path], names: Callable[[], list[str]]) -> list[Path]:
    """Those of ``files`` that are named for splits, and name any of the images ``names()``."""
    images, named = _Images(names), _named_for_splits(files)[0]
    likely = (file for file in files if file in named or _OF_SPLITS.search(file.stem))
    return [file for file in likely if any(images.in_list(file, _lines(file)))]


def _named_for_splits(files: Sequence[Path]) -> tuple[dict[Path, str], set[Path]]:
    """The split in each file's name, and the files whose names are those of lists.

    Such a name says no more than its split, or it has a twin: art_test.txt and art_train.txt.
    """
    stems = {file: _FILLER.sub(" ", file.stem) for file in files}
    split_of = named_splits(stems.values())
    named = {file: split_of[stem] for file, stem in stems.items() if stem in split_of}
    words = {file: re.findall(r"[^\W\d_]+", stems[file].lower()) for file in named}
    rest = {file: tuple(w for w in own if not named_splits([w])) for file, own in words.items()}
    training = {rest[file] for file in named if named[file] == "train"}
    twinned = training & {rest[file] for file in named if named[file] != "train"}
    return named, {file for file in named if not rest[file] or rest[file] in twinned}


def _may_be_of_others(test_list: Path, images: "_Images") -> bool:
    """Beside train/, a test list may be of a folder that is absent, unless its paths say not."""
    return images.are_in_train and not any(
        _is_in_train(cell) for row in _lines(test_list) for cell in row.cells
    )


def _is_in_train(path: str) -> bool:
    return "train" in named_splits(re.split(r"[/\\]", path)[:-1]).values()


def _refuse_doubt(file: Path, split: str | None, is_expected: bool, images: "_Images") -> None:
    """Raise if either the name or the lines of a file that gave no split are those of a list."""
    if is_expected:
        raise _not_read(file)
    if split and any(images.in_list(file, _lines(file))):
        raise DataError(
            f"{file}: names images, but it is unclear whether they are the {split} split. Write "
            f"it as a CSV with the columns path and split, or move it, {_OR_NO_LISTS}"
        )


def _not_read(file: Path) -> DataError:
    return DataError(
        f"{file}: seems to hold a split, but names none of the images in a form that is read. "
        f"Write it as a CSV with the columns path and split, {_OR_NO_LISTS}"
    )


def _completed(split_of: dict[str, str], images: "_Images", folder: Path) -> dict[str, str]:
    if "train" not in split_of.values():
        return dict.fromkeys(images.names, "train") | split_of
    if others := [name for name in images.names if name not in split_of]:
        log.warning(
            "%s: no split lists %s, such as %s, so those are left out.",
            *(folder, counted(len(others), "image"), others[0]),
        )
    return split_of


class _Images:
    """The images of a tree, which most trees never need to look up."""

    def __init__(self, names: Callable[[], list[str]]) -> None:
        self._list = names
        self.missing: list[Skipped] = []  # those that a list has, and the tree lacks

    @functools.cached_property
    def names(self) -> list[str]:
        return self._list()

    @functools.cached_property
    def are_in_train(self) -> bool:
        return all(map(_is_in_train, {name[: name.rfind("/") + 1] for name in self.names}))

    @functools.cached_property
    def _exact(self) -> ImageFinder:
        return ImageFinder(self.names)

    @functools.cached_property
    def _loose(self) -> ImageFinder:
        return ImageFinder([name.casefold() for name in self.names])

    def _find(self, cell: str) -> list[int]:
        """A list outlives a conversion to another type, and a disk that ignores case."""
        if found := self._exact.find(cell):
            return found
        if (number := whole_number(cell)) is not None:  # pandas may write the id 12 as 12.0
            return self._exact.find(str(number))
        return self._loose.find(
            (cell.rpartition(".")[0] if is_image_name(cell) else cell).casefold()
        )

    def in_list(self, file: Path, rows: list[Row]) -> list[str | None]:
        """The image of each line. A line may hold a label too, and both may hold spaces."""

        def readings(words: Sequence[str]) -> tuple[str, ...]:
            starts = (" ".join(words[:end]) for end in range(len(words), 1, -1))
            return (*starts, *words, words[0])

        return self.in_rows(file, [Row(line, readings(words)) for line, words in rows], [-1])

    def in_rows(self, file: Path, rows: list[Row], id_columns: Sequence[int]) -> list[str | None]:
        """The image that each row names. Only where none does may a bare number be a name."""
        found = [self._one(filter(_is_no_number, cells), file, line) for line, cells in rows]
        for column in () if any(found) else id_columns:
            if self._are_ids([row.cells[column] for row in rows]):
                return [self._one([cells[column]], file, line) for line, cells in rows]
        return found

    def _are_ids(self, cells: list[str]) -> bool:
        """Labels recur, and line numbers are not the names of one image each."""
        named = sum(len(self._find(cell)) == 1 for cell in cells)
        return len(set(cells)) == len(cells) < 2 * named

    def matching(self, cells: Iterable[str]) -> list[str]:
        """Those that the first cell to name any may mean. Its path may begin above the tree."""
        for cell in filter(None, cells):
            parts = cell.replace("\\", "/").split("/")
            for start in range(max(len(parts) - 1, 1)):
                end = "/".join(parts[start:])
                found = self._exact.find(end) if start else self._find(end)
                # val/cat/1.jpg is not train/cat/1.jpg.
                if found and (not self.are_in_train or _is_in_train(end) or not start):
                    return [self.names[row] for row in found]
        return []

    def _one(self, cells: Iterable[str], file: Path, line: int) -> str | None:
        if len(found := self.matching(cells)) > 1:
            raise DataError(
                f"{file}, line {line}: may mean any of {inline(found, 4)}. "
                f"Write its folder too, {_OR_NO_LISTS}"
            )
        return next(iter(found), None)


def _is_no_number(cell: str) -> bool:
    return not cell.isdecimal() and whole_number(cell) is None


def _lines(file: Path) -> list[Row]:
    """The words or cells of each line. None, if it is no such text."""
    with contextlib.suppress(DataError):
        if (ending := file.suffix.lower()) in _READ_ENDINGS:
            return list(open_table(file)) if ending == ".jsonl" else read_words(file, limit=None)
    return []


def _listed(file: Path, split: str, images: _Images) -> dict[str, str]:
    found = images.in_list(file, rows := _lines(file))
    for (line, cells), name in zip(rows, found, strict=True) if any(found) else ():
        is_title = line == rows[0].line and not any(map(is_image_name, cells))
        if not (name or is_title or cells[0].startswith("#")):
            reason = f"is in {file.name}, line {line}, but has no image. Add it."
            images.missing.append(Skipped(next(filter(is_image_name, cells), cells[0]), reason))
    return dict.fromkeys(filter(None, found), split)


def _has_flags(file: Path) -> bool:
    return file.name == _FLAGS_BY_ID and is_file(file.with_name(_PATHS_BY_ID))


def _by_columns(file: Path, images: _Images, is_sidecar: bool) -> dict[str, str]:
    """The split of each image in a table that has a column for it."""
    if _has_flags(file):
        return _flagged(file, images)
    if file.suffix.lower() not in TABLE_ENDINGS:
        return {}
    try:
        table = open_table(file)
        places = split_columns(table)
    except DataError:
        if file.suffix.lower() in (".csv", ".tsv") and not is_sidecar:
            _require_text(file)
        return {}  # it is no table
    is_of_duplicates = "second_split" in table.header.cells
    return _marked(table, places, images) if places and not is_of_duplicates else {}


def _require_text(table: Path) -> None:
    try:
        collections.deque(stream_lines(table, None), maxlen=0)
    except DataError as error:
        raise DataError(f"{error} It may give the splits: mend it, {_OR_NO_LISTS}") from None


def _flagged(file: Path, images: _Images) -> dict[str, str]:
    """The split of each image, by its id."""
    paths = _lines(keys := file.with_name(_PATHS_BY_ID))
    found = zip(paths, images.in_list(keys, [Row(n, c[1:] or c) for n, c in paths]), strict=True)
    image_of, split_of = {row.cells[0]: name for row, name in found}, {}
    for line, (key, *flag) in _lines(file):
        if key not in image_of or flag not in (["0"], ["1"]):
            raise DataError(
                f"{file}, line {line}: needs an id from {keys.name}, and then 1 for training or 0 "
                "for test. Copy both files again."
            )
        if name := image_of[key]:
            split_of[name] = "train" if flag == ["1"] else "test"
    return split_of


def _marked(table: Table, places: list[int], images: _Images) -> dict[str, str]:
    """The split of each image, by the columns at ``places``."""
    rows, titles = list(table), table.header.cells

    def place(row: int) -> str:
        return f"{table.path}, line {rows[row].line}"

    named = images.in_rows(table.path, rows, [n for n, t in enumerate(titles) if may_give_image(t)])
    columns = {titles[n]: Cells((row.cells[n] for row in rows), place) for n in places}
    if not any(named):
        words = named_splits({cell for cells in columns.values() for cell in cells})
        if set(words.values()) > {"train"} and 2 * len(rows) >= len(images.names):
            raise _not_read(table.path)
        return {}
    if (splits := read_splits(columns)) is None:
        return {}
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
                    f"{split_of[name]}. Keep the lists of one division, {_OR_NO_LISTS}"
                )
    return split_of
