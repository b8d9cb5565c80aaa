"""A CSV of paths and labels as a source. Paths are relative to its folder."""

import os
import re
import unicodedata
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import ClassName, Source, consecutive
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.text import Row, Table, folded, top_rows, whole_number
from shardsmith.formats.base import Format
from shardsmith.formats.params import ReadParams
from shardsmith.formats.series import SPLITS, split_of_folder
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.containers import Container
from shardsmith.storage.files import exists
from shardsmith.storage.identity import require_signature
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.names import NameIndex, keys_of
from shardsmith.storage.walk import list_files

_PATH_TITLES = ("path", "filepath", "imagepath", "filename", "file", "image")
_LABEL_TITLES = ("label", "class", "target", "classid", "category")
_NUMERIC = re.compile(r"[-+]?\d[\d.,'\s]*([eE][-+]?\d+)?")
# What programs write for want of a number.
_NO_VALUE = re.compile(r"nan|-?inf|n/?a|null|none|[-?]|#.*", re.I)


@dataclass(frozen=True)
class _Entries:
    """The file's rows. ``texts`` are the distinct labels, and ``text`` each row's place in them."""

    names: list[str]
    lines: Ints
    split: Ints
    text: Ints
    texts: list[str]


@dataclass(frozen=True, eq=False)
class _Columns(Mapping[str, list[str]]):
    """The samples' cells. Only a column that is asked for is read into memory."""

    table: Table
    signature: int
    rows: Ints

    def __getitem__(self, title: str) -> list[str]:
        if title not in self.table.header.cells:
            raise KeyError(title)
        cells = self.table.column(title)
        require_signature(self.table.path, self.signature)
        return [cells[row] for row in self.rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.header.cells)

    def __len__(self) -> int:
        return len(self.table.header.cells)


class TableFormat(Format):
    name, noun, has_shards = "csv", "a CSV of paths and labels", False

    def detect_file(self, path: Path) -> bool:
        return path.name.lower().endswith((".csv", ".tsv", ".txt"))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_listed(path)


def open_listed(path: Path) -> Source:
    """Rows keep the file's order within each split. Its other columns serve as metadata."""
    signature = Container.at(path, path.name).signature
    table, path_place, label_place = _table(path)
    entries = _entries(table, path_place, label_place)
    _require_distinct(path, entries)
    label_of_text, classes = _numbering(path, entries)
    rows = np.argsort(entries.split, kind="stable")
    listing = list_files(path.parent, [entries.names[row] for row in rows], [])
    if lost := {each.item for each in listing.rejected}:
        rows = rows[[entries.names[row] not in lost for row in rows]]
    counts = dict(zip(SPLITS, np.bincount(entries.split[rows], minlength=3).tolist(), strict=True))
    return Source(
        path=path,
        kind="folder",
        store=LooseFiles(listing, (path,)),
        labels=label_of_text[entries.text[rows]],
        splits=consecutive({split: n for split, n in counts.items() if n or split == "train"}),
        classes=classes,
        columns=_Columns(table, signature, rows),
        rejected=listing.rejected,
    )


def _table(path: Path) -> tuple[Table, int, int]:
    """The rows under their header, and the columns of the path and of the label."""
    top = top_rows(path, limit=None)
    for row in top:
        titles = list(map(folded, row.cells))
        paths, labels = (
            [t for t in known if t in titles] for known in (_PATH_TITLES, _LABEL_TITLES)
        )
        if paths and labels:
            table = Table(path, row)
            named = (row.cells[titles.index(title)] for title in (paths[0], labels[0]))
            return table, table.place(next(named)), table.place(next(named))
        if is_image_name(row.cells[0]) and len(row.cells) == 2:  # no header that we know
            return Table(path, Row(row.line - 1, ("path", "label"))), 0, 1
    raise DataError(
        f"{path}: needs the columns path and label, but begins with "
        f"{inline(top[0].cells) if top else 'nothing'}. Name them so in its header."
    )


def _entries(table: Table, path_place: int, label_place: int) -> _Entries:
    split_place = table.place("split") if "split" in map(folded, table.header.cells) else None
    folder, names, texts = table.path.parent, list[str](), dict[str, int]()
    lines, split, text = array("I"), array("B"), array("I")
    for line, cells in table:
        if not (cells[path_place] and cells[label_place]):
            raise DataError(f"{table.path}, line {line}: lacks a path or a label. Fill it in.")
        names.append(_relative(folder, cells[path_place]))
        lines.append(line)
        split.append(0 if split_place is None else _split(table.path, line, cells[split_place]))
        text.append(texts.setdefault(cells[label_place], len(texts)))
    if not names:
        raise DataError(f"{table.path}: has a header but no rows. Add one for each image.")
    return _Entries(names, np.asarray(lines), np.asarray(split), np.asarray(text), list(texts))


def _relative(folder: Path, cell: str) -> str:
    name = cell.replace("\\", "/")
    name = os.path.relpath(name, folder) if name.startswith("/") else os.path.normpath(name)
    if name.isascii():
        return name
    # macOS and Linux spell accents differently, in the list or on the disk.
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((each for each in spellings if exists(f"{folder}/{each}")), name)


def _split(path: Path, line: int, cell: str) -> int:
    if (split := split_of_folder(cell)) is None:
        raise DataError(f"{path}, line {line}: split is {cell!r}, but must be train, val or test.")
    return SPLITS.index(split)


def _require_distinct(path: Path, entries: _Entries) -> None:
    keys = keys_of(entries.names)
    if repeat := NameIndex(keys).first_repeat(keys):
        first, again = repeat
        raise DataError(
            f"{path}, line {entries.lines[again]}: lists {entries.names[first]}, as line "
            f"{entries.lines[first]} does. Keep one."
        )


def _numbering(path: Path, entries: _Entries) -> tuple[Ints, dict[int, ClassName]]:
    """The label of each text. Numbers are the labels themselves; names count in text order."""
    numeric = list(filter(_NUMERIC.fullmatch, entries.texts))
    words = [t for t in entries.texts if not (_NUMERIC.fullmatch(t) or _NO_VALUE.fullmatch(t))]
    if numeric and not words:
        return np.array([_label(path, entries, place) for place in range(len(entries.texts))]), {}
    if numeric:
        log.warning(
            "%s: mixes numbers with names such as %s, so all labels count in text order. "
            "See classes.json.",
            *(path, words[0]),
        )
    label_of = {text: label for label, text in enumerate(sorted(entries.texts))}
    classes = {label: ClassName(text, text) for text, label in label_of.items()}
    return np.array([label_of[text] for text in entries.texts]), classes


def _label(path: Path, entries: _Entries, place: int) -> int:
    if (label := whole_number(entries.texts[place])) is None:
        raise DataError(
            f"{path}, line {entries.lines[np.argmax(entries.text == place)]}: the label is "
            f"{entries.texts[place]}, but must be a whole number from 0, in plain digits. "
            "Correct or remove the row."
        )
    return label
