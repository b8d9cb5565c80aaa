"""Index the rows of Parquet and Arrow files, and fetch their images and their other columns.

Images that a table stores uncompressed are byte ranges of its file, and are read in place. Others
are unpacked once, a few row groups at a time, however the rows are later shuffled.
"""

import dataclasses
import functools
import io
import itertools
import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import CHUNK_BYTES, file_digest
from shardsmith.core.index import ClassName, Fingerprint, Origins
from shardsmith.core.parallel import Pool
from shardsmith.formats.huggingface import tables
from shardsmith.formats.scan import LABEL_WORDS, Batch, Fault, ScanOptions, ShardFile
from shardsmith.formats.shards import ShardIndex
from shardsmith.storage.containers import Container
from shardsmith.storage.files import is_file
from shardsmith.storage.identity import fingerprint
from shardsmith.storage.packed import PackedFiles

# The column of a scan's batch that has the paths of images in other files.
LINK = "link"
NO_LABEL = "has no label"

_NEEDLE_BYTES = 16


def scan_table(file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
    """Yield a fault for each row that lacks its image or label, then a batch of the others."""
    with tables.open_table(file.path) as table:
        columns, given = table.columns, {**vars(options.params), **options.encoding}
        image_key = columns.image_column(given["image_key"])
        mask_key = columns.image_column(given["mask_key"]) if "mask_key" in given else None
        is_needed = options.content == "classification"
        label_key = None if mask_key else columns.label_column(given["label_key"], is_needed)
        names = columns.class_names(label_key) if label_key else []
        finder, rows, labels, links = _Finder(file.open()), array("q"), list[Any](), {}
        for position, offset, image, path, label in _rows(table, image_key, label_key, mask_key):
            if fault := _row_fault(image or path, label, len(names), file.shard.split):
                yield Fault(fault, f"record {position}", check="labels" if image else "framing")
                continue
            if not image:
                links[len(labels)] = path
            # A pair is never in place, as its files lie in two columns.
            found = -1 if mask_key else finder.find(image) if image else 0
            rows.extend((position, offset, len(image), found))
            labels.append(label)
    positions, unpacked, size, in_place = np.array(rows, np.int64).reshape(-1, 4).T
    is_text, is_in_place = label_key and columns.is_text(label_key), in_place.min(initial=0) >= 0
    texts = {LABEL_WORDS: labels} if is_text else {}
    yield Batch(
        position=positions.astype(np.uint32),
        offset=(in_place if is_in_place else unpacked).copy(),
        size=size.astype(np.uint32),
        label=np.array(labels, np.int64) if label_key and not is_text else None,
        columns={
            name: np.array(cells, np.str_)
            for name, cells in {**texts, LINK: [links.get(n, "") for n in range(len(size))]}.items()
        },
        classes={label: ClassName(label, name) for label, name in enumerate(names)},
        encoding={
            "content": "classification" if label_key else options.content or "images",
            "image_key": image_key,
            "label_key": label_key,
            **({"mask_key": mask_key} if mask_key else {}),
            **({} if is_in_place else {"compressed": True}),
        },
    )


def _rows(
    table: tables.TableFile, image_key: str, label_key: str | None, mask_key: str | None
) -> Iterator[tuple[int, int, bytes, str | None, Any]]:
    """Each row's number, its image's offset in its unpacked piece, that image, path and label."""
    for position, groups in table.pieces():
        offset = 0
        for batch in table.batches([image_key, *filter(None, [label_key, mask_key])], groups):
            images = tables.payloads(batch, image_key, mask_key)
            paths = tables.image_paths(batch, image_key).to_pylist() if None in images else None
            labels = batch.column(label_key).to_pylist() if label_key else [0] * len(images)
            for n, (image, label) in enumerate(zip(images, labels, strict=True)):
                yield position + n, offset, image or b"", paths[n] if paths else None, label
                offset += len(image or b"")
            position += len(images)


def _row_fault(image: bytes | str | None, label: Any, classes: int, split: str) -> str | None:
    if not image:
        return "has no image: its bytes are null or empty. Fill it in, or remove the row."
    if is_unlabelled(label):
        return f"{NO_LABEL}, but {label!r}. Fill it in, or remove the row from {split}."
    if not isinstance(label, str) and not 0 <= label < (classes or 2**63):
        expected = f"from 0 to {classes - 1:,}" if classes else "a whole number from 0"
        return f"has the label {label}, but a class is {expected}. Correct it."
    return None


def is_unlabelled(label: Any) -> bool:
    return label in (None, -1, "")


class _Finder:
    """Finds values, in order, in the raw bytes of a file. Any place with equal bytes will do."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._window, self._first, self._at = stream, b"", 0, 0

    def find(self, value: bytes) -> int:
        """The offset of ``value`` after the last that was found; -1 if it is not stored plainly."""
        needle = value[:_NEEDLE_BYTES]
        while True:
            found = self._window.find(needle, self._at)
            if found >= 0 and found + len(value) <= len(self._window):
                if self._window.startswith(value, found):
                    self._at = found + len(value)
                    return self._first + found
                self._at = found + 1
                continue
            kept = found if found >= 0 else max(self._at, len(self._window) - _NEEDLE_BYTES)
            more = self._stream.read(max(CHUNK_BYTES, len(value)))
            self._window, self._first, self._at = self._window[kept:] + more, self._first + kept, 0
            if not more:
                self._window = b""
                return -1


@dataclass(frozen=True, kw_only=True)
class TableStore(PackedFiles):
    """Row i is the row ``position[i]`` of ``tables[table[i]]``.

    ``files`` are where the images lie: tables, pieces of them, and the files that ``links`` number.
    """

    tables: tuple[Container, ...]
    table: Ints
    links: Ints
    image_key: str
    label_key: str | None

    @classmethod
    def of(cls, root: Path, indexes: Sequence[ShardIndex]) -> "TableStore":
        files: list[Container] = []
        numbers, sizes, links = [], [], []
        for each in indexes:
            records, table = each.records, each.files[0]
            pieces, firsts = _pieces(table, records.encoding)
            numbers.append(len(files) + np.searchsorted(firsts, records.position, "right") - 1)
            sizes.append(records.size.copy())
            files += pieces
            for row in np.flatnonzero(records.columns[LINK] != "").tolist():
                link = _linked(root, table, records.position[row], str(records.columns[LINK][row]))
                numbers[-1][row], sizes[-1][row] = len(files), link.size
                links.append(len(files))
                files.append(link)
        file, all_records = np.concatenate(numbers), [each.records for each in indexes]
        offset = np.concatenate([each.offset for each in all_records])
        offset[np.isin(file, links)] = 0
        return cls(
            tuple(files),
            file.astype(np.min_scalar_type(len(files))),
            offset,
            np.concatenate(sizes),
            np.concatenate([each.position for each in all_records]),
            tables=tuple(each.files[0] for each in indexes),
            table=np.repeat(np.arange(len(indexes), dtype=np.uint32), list(map(len, all_records))),
            links=np.array(links, np.int64),
            image_key=all_records[0].encoding["image_key"],
            label_key=all_records[0].encoding["label_key"],
        )

    def paths(self) -> Iterator[Path]:
        return iter(dict.fromkeys(file.path for file in (*self.tables, *self.files)))

    def origins(self) -> Origins:
        return Origins([each.name for each in self.tables], self.table, self.position)

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        linked = [self.files[number] for number in self.links.tolist()]
        runs = [[each.path for each in linked[n : n + 256]] for n in range(0, len(linked), 256)]
        hashed = pool.map(_digests, runs, list(map(len, runs)), "hashing", " files") if runs else []
        digests = [each.xxh3_128 for each in self.tables] + [d for run in hashed for d in run]
        pairs = zip([*self.tables, *linked], digests, strict=True)
        return fingerprint((file.name, file.size, bytes.fromhex(digest)) for file, digest in pairs)

    def by_table(self) -> Iterator[tuple[Container, Ints]]:
        """Each run of rows that ascend in one table: that table, and their positions in it."""
        is_cut = (self.table[1:] != self.table[:-1]) | (self.position[1:] < self.position[:-1])
        bounds = [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(self.table)]
        for start, stop in itertools.pairwise(bounds):
            if stop > start:
                table = self.tables[self.table[start]]
                yield table, self.position[start:stop]
                table.require_unchanged()

    def reordered(self, rows: Ints) -> "TableStore":
        return dataclasses.replace(
            self,
            file=self.file[rows],
            offset=self.offset[rows],
            sizes=self.sizes[rows],
            position=self.position[rows],
            table=self.table[rows],
        )


def _digests(paths: Sequence[Path]) -> list[str]:
    return list(map(file_digest, paths))


def _pieces(table: Container, encoding: Mapping[str, Any]) -> tuple[list[Container], list[int]]:
    """What the images of a table are read from, and the first row of each."""
    if not encoding.get("compressed"):
        return [table], [0]
    with tables.open_table(table.path) as opened:
        pieces = opened.pieces()
    keys = encoding["image_key"], encoding.get("mask_key")
    unpack = functools.partial(functools.partial, tables.unpack_images, *keys)
    files = [dataclasses.replace(table, unpack=unpack(each.groups)) for each in pieces]
    return files, [each.first_row for each in pieces]


def _linked(root: Path, table: Container, position: int, link: str) -> Container:
    """The image file that a row names in place of holding it."""
    if "\0" in link or not is_file(root / link):
        raise DataError(
            f"{table.path}, record {position}: holds no image, but the path {link!r}, and no such "
            "file is here. Restore it, or write the dataset with `save_to_disk`, which embeds it."
        )
    return Container.at(root / link, table.name)


class ScalarColumns(Mapping[str, Sequence[str]]):
    """The scalar columns of a store's tables, as text. Each is read only if it is asked for."""

    def __init__(self, store: TableStore) -> None:
        self._store = store

    @functools.cached_property
    def _class_names(self) -> dict[str, list[str]]:
        """The class names of each scalar column; none for the label, which stays a number."""
        columns = tables.columns_of(self._store.tables[0].path)
        return {
            name: [] if name == self._store.label_key else columns.class_names(name)
            for name in filter(columns.is_scalar, columns.names)
        }

    def __getitem__(self, name: str) -> list[str]:
        texts: dict[Any, str] = {None: "", **dict(enumerate(self._class_names[name]))}
        cells = []
        for table, positions in self._store.by_table():
            values = tables.values_of(table.path, name)
            for value in map(values.__getitem__, positions.tolist()):
                is_nan = isinstance(value, float) and math.isnan(value)
                cells.append("" if is_nan else texts.setdefault(value, str(value)))
        return cells

    def __contains__(self, name: object) -> bool:
        return name in self._class_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._class_names)

    def __len__(self) -> int:
        return len(self._class_names)
