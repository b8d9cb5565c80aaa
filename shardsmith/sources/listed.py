"""A CSV of paths and labels as a source. Paths are relative to its folder."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.hashing import file_digest
from shardsmith.core.source import ClassName, Skipped, Source, consecutive
from shardsmith.core.text import Row, Table, read_rows, table_from
from shardsmith.images.sniff import is_picture_name
from shardsmith.sources.files.fingerprint import fingerprint
from shardsmith.sources.files.loose import LooseFiles
from shardsmith.sources.files.series import SPLITS, split_of_folder
from shardsmith.sources.files.walk import list_files

_PATH_TITLES = (
    "path",
    "filepath",
    "file_path",
    "image_path",
    "filename",
    "file_name",
    "file",
    "image",
)
_LABEL_TITLES = ("label", "class", "target", "class_id", "category")


def open_listed(path: Path) -> Source:
    """Rows keep the file's order within each split. Its other columns serve as metadata."""
    table, path_title, label_title = _table(path)
    names = [_relative(path.parent, cell) for cell in table.column(path_title)]
    texts, splits = table.column(label_title), _splits(table)
    _require_filled(table, names, texts)
    order = sorted(range(len(names)), key=lambda row: SPLITS.index(splits[row]))
    rejected: list[Skipped] = []
    listing = list_files(path.parent, [names[row] for row in order], rejected)
    lost = {each.item for each in rejected}
    order = [row for row in order if names[row] not in lost]
    label_of, classes = _numbering(texts)
    counts = Counter(splits[row] for row in order)
    training = order[: counts["train"]]
    own = fingerprint([("", path.stat().st_size, bytes.fromhex(file_digest(path)))])
    return Source(
        path=path,
        kind="folder",
        store=LooseFiles(listing, own),
        labels=np.array([label_of[texts[row]] for row in order], np.int64),
        splits=consecutive(
            {split: counts[split] for split in SPLITS if counts[split] or split == "train"}
        ),
        classes=classes,
        columns={
            title: [table.rows[row].cells[place] for row in training]
            for place, title in enumerate(table.header)
        },
        rejected=rejected,
    )


def _table(path: Path) -> tuple[Table, str, str]:
    """The rows under their header, and the titles of the path and of the label."""
    rows = read_rows(path, limit=None)
    for place, row in enumerate(rows[:20]):
        titles = ["_".join(cell.casefold().split()) for cell in row.cells]
        found = [
            [each for each in known if each in titles] for known in (_PATH_TITLES, _LABEL_TITLES)
        ]
        if all(found):
            return table_from(path, rows[place:]), found[0][0], found[1][0]
        if is_picture_name(row.cells[0]) and len(row.cells) == 2:  # no header that we know
            return table_from(path, [Row(0, ("path", "label")), *rows[place:]]), "path", "label"
    raise DataError(
        f"{path}: needs the columns path and label, but begins with "
        f"{inline(rows[0].cells) if rows else 'nothing'}. Name them so in its header."
    )


def _relative(folder: Path, cell: str) -> str:
    name = cell.replace("\\", "/")
    return os.path.relpath(name, folder) if name.startswith("/") else os.path.normpath(name or ".")


def _splits(table: Table) -> list[str]:
    if "split" not in map(str.casefold, table.header):
        return ["train"] * len(table.rows)
    splits = []
    for row, cell in zip(table.rows, table.column("split"), strict=True):
        if (split := split_of_folder(cell)) is None:
            raise DataError(
                f"{table.path}, line {row.line}: split is {cell!r}, but must be train, val or test."
            )
        splits.append(split)
    return splits


def _require_filled(table: Table, names: list[str], labels: list[str]) -> None:
    lines: dict[str, int] = {}
    for row, name, label in zip(table.rows, names, labels, strict=True):
        if name == "." or not label:
            raise DataError(f"{table.path}, line {row.line}: lacks a path or a label. Fill it in.")
        if lines.setdefault(name, row.line) != row.line:
            raise DataError(
                f"{table.path}, line {row.line}: lists {name}, as line {lines[name]} does."
            )


def _numbering(texts: list[str]) -> tuple[dict[str, int], dict[int, ClassName]]:
    """Whole numbers are the labels themselves. Names are numbered in text order."""
    whole = {text: text.removesuffix(".0") for text in sorted(set(texts))}
    if all(each.isdecimal() and len(each) < 19 for each in whole.values()):
        return {text: int(each) for text, each in whole.items()}, {}
    label_of = {text: label for label, text in enumerate(whole)}
    return label_of, {label: ClassName(text, text) for text, label in label_of.items()}
