"""Attach metadata columns to a source: its own, or those of a CSV that describes its samples."""

import dataclasses
import itertools
import unicodedata
from array import array
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.errors import DataError, UsageError, bullets, did_you_mean, inline
from shardsmith.core.index import Source
from shardsmith.policy.columns import column_of
from shardsmith.storage.names import NameIndex, key_of, keys_of
from shardsmith.storage.text import Row, Table, folded, read_table
from shardsmith.tables.samples import Cells

_LABEL = "label"
_TRAIN = "train/"
_ROWS_SAMPLED = 1000


def with_columns(
    source: Source,
    metadata: Path | None,
    names: Sequence[str | None],
    numeric: Collection[str | None] = (),
    is_literal: bool = False,
) -> Source:
    """The source with just the columns ``names``: the label, ``metadata``'s, or else its own.

    Those in ``numeric`` must hold numbers. Unless ``is_literal``, no value may have two spellings.
    """
    columns = {name: _column(source, metadata, name) for name in names if name}
    for name, cells in columns.items():
        if isinstance(cells, Cells):
            _require_sound(name, cells, source.rows("train"), name in numeric)
            if not is_literal:
                cells.unify_spelling(name)
    kept = {name: list(cells) for name, cells in columns.items()}
    return dataclasses.replace(source, columns=kept, all_columns=source.columns)


def _column(source: Source, metadata: Path | None, name: str) -> Sequence[str]:
    own = {folded(title): title for title in source.columns}
    if folded(name) in own and (metadata is None or folded(name) == _LABEL):
        return source.columns[own[folded(name)]]
    if folded(name) == _LABEL:
        texts = {label: str(label) for label in distinct(source.labels)}  # one string a class
        return [texts[label] for label in source.labels]
    if metadata is None:
        known = list(dict.fromkeys([_LABEL, *source.columns]))
        raise UsageError(
            f"{source.path}: has no column {name}, only {inline(known)}."
            f"{did_you_mean(name, known)} Set metadata to a CSV file that has it."
        )
    # Records within large files have no path, so their key is their index.
    key = source.name if source.kind in ("folder", "pairs") else str
    keys = [key(row) for row in range(len(source))]
    return read_column(metadata, keys, name, required=len(source.splits["train"]))


def _require_sound(name: str, cells: Cells, training: Ints, is_numeric: bool) -> None:
    if "" in cells[: len(training)]:
        raise DataError(f"{cells.place(cells.index(''))}: {name} is empty. Fill it in.")
    if is_numeric and len(training):
        column = column_of(name, list(cells), len(cells), training)
        if (is_bad := np.isnan(column.as_numbers)[column.places]).any():
            row = int(is_bad.argmax())
            raise DataError(
                f"{cells.place(row)}: {name} is {cells[row]!r}, but must be a number, such as "
                "0.5. Correct it, or use partition natural."
            )


def read_column(
    path: Path, names: Sequence[str], column: str, required: int | None = None
) -> Cells:
    """The text of ``column`` for each name. Rows about other files are passed over.

    The column of paths is the one that holds most of the names, whatever its title.
    Names after the first ``required`` may lack a row or a value, and then get an empty text.
    """
    table = read_table(path, [column], limit=None)
    place = table.place(column)
    found = np.full(len(names), "", object)
    others = keys_of(map(_normal, names[len(names[:required]) :]))
    if not (names := names[:required]):
        return Cells(found, lambda _: str(path))
    wanted = keys_of(map(_normal, names))
    key = _key_column(table, NameIndex(wanted), names[0])
    keys, lines, cells = _read(table, key, place)
    index = NameIndex(keys)
    rows = index.find(wanted)
    if repeat := index.first_repeat(wanted):
        name = names[int(np.argmax(rows == repeat[0]))]
        raise DataError(
            f"{path}: has {name} on line {lines[repeat[0]]} and again on line {lines[repeat[1]]}. "
            "Keep one."
        )
    if missing := [names[sample] for sample in np.flatnonzero(rows < 0).tolist()]:
        raise DataError(
            f"{path}: its column {table.header.cells[key]} lacks {len(missing):,} of the "
            f"{len(names):,} samples. Add a row for each:{bullets(missing)}"
        )
    if blank := np.sort(lines[rows[cells[rows] == ""]]).tolist():
        raise DataError(f"{path}: {column} is empty on line {inline(blank)}. Fill it in.")
    rows = np.concatenate([rows, index.find(others)])
    found[rows >= 0] = cells[rows[rows >= 0]]
    return Cells(found, lambda row: f"{path}, line {lines[rows[row]]}")


def _normal(name: str) -> str:
    """One spelling for Windows, macOS and Linux, with or without the training folder."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    while name.startswith("./"):
        name = name[2:]
    while name.startswith(_TRAIN):  # a class may be called train too
        name = name[len(_TRAIN) :]
    return name


def _key_column(table: Table, samples: NameIndex, example: str) -> int:
    """Judged by the first run of rows that names any sample."""
    rows = iter(table)
    while run := list(itertools.islice(rows, _ROWS_SAMPLED)):
        hits = [_hits(run, column, samples) for column in range(len(table.header.cells))]
        if max(hits):
            return hits.index(max(hits))
    raise DataError(
        f"{table.path}: none of its columns ({inline(table.header.cells)}) holds the samples' "
        f"paths. Add one with paths relative to the source, such as {example}."
    )


def _hits(rows: Iterable[Row], column: int, samples: NameIndex) -> int:
    keys = keys_of({_normal(row.cells[column]) for row in rows})
    return int(np.count_nonzero(samples.find(keys) >= 0))


def _read(table: Table, key: int, place: int) -> tuple[Ints, Ints, NDArray[np.object_]]:
    """Each row's key of its path, its line and its cell, as columns. Equal cells share a string."""
    keys, lines = array("Q"), array("I")
    cells: list[str] = []
    seen: dict[str, str] = {}
    for line, row in table:
        keys.append(key_of(_normal(row[key])))
        lines.append(line)
        cells.append(seen.setdefault(row[place], row[place]))
    return np.asarray(keys), np.asarray(lines), np.array(cells, object)
