"""A table of images and labels as a source: a CSV, a plain list, or JSON lines."""

import bisect
import os
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, ClassName, Skipped, Source, consecutive, named_splits
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.formats.base import Format
from shardsmith.formats.params import ReadParams
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.containers import Container
from shardsmith.storage.files import exists, is_file, is_folder
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.names import NameIndex, keys_of
from shardsmith.storage.text import folded, whole_number
from shardsmith.storage.walk import contents, list_files, read_tree, require_folder
from shardsmith.tables.finder import ImageFinder
from shardsmith.tables.samples import (
    NO_VALUE,
    TABLE_ENDINGS,
    Cells,
    image_and_label,
    may_be_flag,
    open_table,
    read_splits,
    split_columns,
)
from shardsmith.tables.split_lists import ListedSplits, listed_splits, lists_naming

_IN_NO_SPLIT = -1
_NUMERIC = re.compile(r"[-+]?\d[\d.,'\s]*([eE][-+]?\d+)?")


class TableFormat(Format):
    name, noun, has_shards = "csv", "a CSV of paths and labels", False

    def detect_file(self, path: Path) -> bool:
        return path.name.lower().endswith(TABLE_ENDINGS)

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_listed(path, params)


class _Rows:
    """The rows of some tables, end to end. Only the columns that are asked for are in memory."""

    def __init__(self, paths: Sequence[Path], params: ReadParams) -> None:
        keys = [key for key in (params.image_key, params.label_key) if key]
        self._files = [Container.at(path, path.name) for path in paths]
        self.tables = [open_table(path, keys) for path in paths]
        self.images, labels, seen = list[str](), list[str](), dict[str, str]()
        self._lines, self.ends = array("I"), list[int]()
        for table in self.tables:
            image, label = image_and_label(table, params.image_key, params.label_key)
            if table is self.tables[0]:
                self.keys = table.header.cells[image], table.header.cells[label]
            for line, cells in table:
                if not cells[image]:
                    raise DataError(f"{table.path}, line {line}: lacks a path. Fill it in.")
                self.images.append(cells[image])
                labels.append(seen.setdefault(cells[label], cells[label]))
                self._lines.append(line)
            self.ends.append(len(labels))
        if not labels:
            raise DataError(f"{paths[0]}: has a header but no rows. Add one for each image.")
        self.labels = Cells(labels, self.place)

    def path(self, row: int) -> Path:
        return self.tables[bisect.bisect(self.ends, row)].path

    def line(self, row: int) -> int:
        return self._lines[row]

    def place(self, row: int) -> str:
        return f"{self.path(row)}, line {self.line(row)}"

    def column(self, title: str) -> Cells:
        """Empty for the rows of a table that lacks it."""
        cells: list[str] = []
        for table, file, end in zip(self.tables, self._files, self.ends, strict=True):
            has_it = folded(title) in map(folded, table.header.cells)
            cells += table.column(title) if has_it else [""] * (end - len(cells))
            file.require_unchanged()
        return Cells(cells, self.place)


@dataclass(frozen=True, eq=False)
class _Columns(Mapping[str, Cells]):
    """The samples' cells by title, read when they are asked for."""

    rows: _Rows
    kept: Ints

    def __getitem__(self, title: str) -> Cells:
        if title not in self.rows.tables[0].header.cells:
            raise KeyError(title)
        return self.rows.column(title).take(self.kept)

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows.tables[0].header.cells)

    def __len__(self) -> int:
        return len(self.rows.tables[0].header.cells)


def open_listed(path: Path, params: ReadParams | None = None) -> Source:
    """Rows keep the table's order within each split. Its other columns serve as metadata."""
    params = params or ReadParams()
    rows = _Rows([path], params)
    root, names = _image_names(rows, path.parent, params.images)
    splits, listed = _splits(rows, names, params), None
    if splits is None and (listed := _listed_beside(path, names, params)):
        places = {name: SPLITS.index(split) for name, split in listed.split_of.items()}
        splits = np.array([places.get(name, _IN_NO_SPLIT) for name in names])
    source = _source(path, root, rows, names, splits, params, listed.files if listed else ())
    return replace(source, ignored=source.ignored + _count_unlisted(root, names))


def _listed_beside(path: Path, names: list[str], params: ReadParams) -> ListedSplits | None:
    """What the lists beside a table say of its images, unless the table is itself one split."""
    if params.source_rules == "v1" or not params.split_lists or named_splits([path.stem]):
        return None
    beside = (path.with_name(name) for name in contents(path.parent).files if name != path.name)
    return listed_splits(lists_naming(list(beside), names.copy), names.copy, params.is_sidecar)


def _count_unlisted(root: Path, names: list[str]) -> int:
    """How many images lie in the folders of these, and have no row."""
    folders, listed = {name[: name.rfind("/") + 1] for name in names}, set(names)
    beside = (at + n for at in folders if is_folder(root / at) for n in contents(root / at).files)
    return sum(is_image_name(name) and name not in listed for name in beside)


def open_metadata(path: Path, root: Path, tables: Sequence[str], params: ReadParams) -> Source:
    """Hugging Face's imagefolder: ``tables`` below ``root``, each listing the images below it."""
    rows = _Rows([root / name for name in tables], params)
    names = [
        _relative(root, cell if cell[0] == "/" else f"{rows.path(row).parent.absolute()}/{cell}")
        for row, cell in enumerate(rows.images)
    ]
    return _source(path, root, rows, names, _splits(rows, names, params), params)


def _source(
    path: Path,
    root: Path,
    rows: _Rows,
    names: list[str],
    splits: Ints | None,
    params: ReadParams,
    lists: Sequence[Path] = (),
) -> Source:
    _require_distinct(rows, names)
    splits = np.zeros(len(names), np.int8) if splits is None else splits
    kept = np.argsort(splits, kind="stable")[np.count_nonzero(splits == _IN_NO_SPLIT) :]
    if _is_unlabelled(rows.labels, np.flatnonzero(is_test := splits == SPLITS.index("test"))):
        log.warning("%s: its test rows have no labels, so they are not read.", path)
        kept = kept[~is_test[kept]]
    unlabelled = len(names) - len(kept)
    is_literal = params.takes_labels_as_written
    bad = _bad_labels(Counter(rows.labels[row] for row in kept), is_literal)
    rejected = [
        Skipped(names[row], _label_fault(rows, row, root))
        for row in (kept if bad else ())
        if rows.labels[row] in bad
    ]
    kept = kept[[rows.labels[row] not in bad for row in kept]]
    labels, classes = _numbering(rows.labels.take(kept), is_literal)
    listing = list_files(root, [names[row] for row in kept], rejected)
    if lost := {each.item for each in listing.rejected}:
        is_found = [names[row] not in lost for row in kept]
        kept, labels = kept[is_found], labels[is_found]
    counts = dict(zip(SPLITS, np.bincount(splits[kept], minlength=3).tolist(), strict=True))
    return Source(
        path=path,
        kind="folder",
        store=LooseFiles(listing, (*(table.path for table in rows.tables), *lists)),
        labels=labels,
        splits=consecutive({split: n for split, n in counts.items() if n or split == "train"}),
        classes=classes,
        columns=_Columns(rows, kept),
        key_columns=rows.keys,
        rejected=listing.rejected,
        ignored=unlabelled,
    )


def _splits(rows: _Rows, names: list[str], params: ReadParams) -> Ints | None:
    """Each row's place in `SPLITS`: by a column, or else by the folders of the images."""
    table = rows.tables[0]
    titles = [table.header.cells[place] for place in split_columns(table)]
    titles += [t for t in table.header.cells if may_be_flag(t) and t not in (*titles, *rows.keys)]
    titles = [t for t in titles if folded(t) != folded(params.label_key or "")]
    splits = read_splits({title: rows.column(title) for title in params.split_titles(titles)})
    return _by_folders(names) if splits is None and params.source_rules != "v1" else splits


def _by_folders(names: list[str]) -> Ints | None:
    """If the first folders in which the paths differ are all splits, and one is for training."""
    start = os.path.commonprefix(names).rfind("/") + 1  # noqa: RUF071 - it is cut at a slash
    tops = [name[start : max(name.find("/", start), start)] for name in names]
    split_of = named_splits(set(tops))
    if set(tops) != set(split_of) or not set(split_of.values()) > {"train"}:
        return None
    return np.array([SPLITS.index(split_of[top]) for top in tops])


def _image_names(rows: _Rows, folder: Path, images: Path | None) -> tuple[Path, list[str]]:
    """A folder, and the path of each row's image from it. Cells are paths if any is; else ids."""
    root, within = folder, ""
    if images is not None:
        require_folder(images, "a folder of images")
        within = os.path.relpath(images, folder)
        if within == "." or within.split("/")[0] == "..":
            root, within = images, ""
    names = [_relative(root, os.path.join(within, cell)) for cell in rows.images]  # noqa: PTH118
    if any(is_file(f"{root}/{name}") for name in names):
        return root, names
    files = [name for each in read_tree(root, is_image_name, within).walk() for name in each.wanted]
    finder = ImageFinder(files)
    for row, cell in enumerate(rows.images):
        if len(found := [files[place] for place in finder.find(cell)]) > 1:
            raise DataError(
                f"{rows.place(row)}: {cell} may be any of {inline(found, 4)}. Name the folder of "
                "this table's images with --images, or give whole paths."
            )
        names[row] = found[0] if found else names[row]
    return root, names


def _relative(folder: Path, cell: str) -> str:
    name = cell.replace("\\", "/")
    name = os.path.relpath(name, folder) if name.startswith("/") else os.path.normpath(name)
    if name.isascii():
        return name
    # macOS and Linux spell accents differently, in the list or on the disk.
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((each for each in spellings if exists(f"{folder}/{each}")), name)


def _require_distinct(rows: _Rows, names: list[str]) -> None:
    keys = keys_of(names)
    if repeat := NameIndex(keys).first_repeat(keys):
        first, again = repeat
        raise DataError(
            f"{rows.place(again)}: lists {names[first]}, as line {rows.line(first)} does. Keep one."
        )


def _is_unlabelled(labels: Cells, rows: Ints) -> bool:
    return bool(len(rows)) and all(labels[r] == "-1" or NO_VALUE.fullmatch(labels[r]) for r in rows)


def _bad_labels(counts: Counter[str], is_literal: bool) -> set[str]:
    """The labels that stand for no value, and stray words among numbers."""
    if is_literal:
        return {""} & set(counts)
    missing = set(filter(NO_VALUE.fullmatch, counts))
    numbers = set(filter(_NUMERIC.fullmatch, counts))
    words = set(counts) - missing - numbers
    are_few = len(words) == 1 or sum(map(counts.__getitem__, words)) * 10 < counts.total()
    return missing | words if numbers and are_few else missing


def _label_fault(rows: _Rows, row: int, root: Path) -> str:
    text, place = (
        rows.labels[row],
        f"{os.path.relpath(rows.path(row), root)}, line {rows.line(row)}",
    )
    if not text:
        return f"has no label in {place}. Fill it in."
    cause = "stands for no value" if NO_VALUE.fullmatch(text) else "is a word among numbers"
    return (
        f"has the label {text!r} in {place}, which {cause}. Correct it, or give --literal-labels "
        "if it is a class."
    )


def _numbering(labels: Cells, is_literal: bool) -> tuple[Ints, dict[int, ClassName]]:
    """Each row's label. Numbers are the labels themselves; names count in text order."""
    classes: dict[int, ClassName] = {}
    if all(map(_NUMERIC.fullmatch, set(labels))):
        label_of = {text: _number(labels, text) for text in dict.fromkeys(labels)}
    else:
        if not is_literal:
            labels.unify_spelling("the label")
        label_of = {text: label for label, text in enumerate(sorted(set(labels)))}
        classes = {label: ClassName(text, text) for text, label in label_of.items()}
    return np.fromiter(map(label_of.__getitem__, labels), np.int64, len(labels)), classes


def _number(labels: Cells, text: str) -> int:
    if (label := whole_number(text)) is None:
        raise DataError(
            f"{labels.place(labels.index(text))}: the label is {text}, but must be a whole number "
            "from 0, in plain digits. Correct or remove the row."
        )
    return label
