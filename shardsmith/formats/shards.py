"""A source made of indexed shards, whatever their format."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.hashing import file_digest
from shardsmith.core.impostors import HEAD_BYTES, impostor
from shardsmith.core.index import Kind, Skipped, Source, consecutive
from shardsmith.core.parallel import Pool
from shardsmith.formats.series import require_whole_series, shards_by_split
from shardsmith.storage.cache import Entry
from shardsmith.storage.containers import Container, Indexer, index_containers
from shardsmith.storage.packed import Locate, PackedFiles
from shardsmith.storage.streams import inflate
from shardsmith.storage.walk import (
    contents,
    descend,
    nothing_found,
    require_exists,
    require_not_archive,
)

# The relative names of each split's shards, training first.
ShardNames = Mapping[str, Sequence[str]]

COLUMNS = ("offset", "size", "position", "label")


def find_shards(
    path: Path, is_shard: Callable[[Path], bool], expected: str
) -> tuple[Path, dict[str, list[str]]]:
    """The folder that holds the shards, and their names by split. ``path`` may be one shard."""
    require_exists(path)
    if not path.is_dir():
        if not is_shard(path):
            require_not_archive(path, f"a folder of {expected}")
        return path.parent, {"train": [path.name]}
    root = descend(path, lambda folder, found: bool(shards_by_split(folder, found, is_shard)))
    if root is None:
        raise nothing_found(path, expected)
    names = shards_by_split(root, contents(root), is_shard)
    if "train" not in names:
        raise DataError(
            f"{root}: has shards for {inline(list(names))}, but none for training. "
            "Name the folder that holds both, or a single shard."
        )
    require_whole_series(root, [name for split in names.values() for name in split])
    return root, names


def index_shards(
    root: Path, names: ShardNames, indexer: Indexer, recipe: str, pool: Pool
) -> list[tuple[Container, Entry]]:
    """Index every split's shards. A file that only stands in for one is a bad item."""
    flat = [name for split in names.values() for name in split]
    return index_containers(root, flat, functools.partial(_index, indexer), recipe, pool)


def _index(indexer: Indexer, path: Path) -> Entry:
    with path.open("rb") as file:
        reason = impostor(file.read(HEAD_BYTES))
    if reason is None:
        return indexer(path)
    no_rows = dict.fromkeys(COLUMNS, np.zeros(0, np.uint8))  # widens no other shard's column
    return Entry(no_rows, {"xxh3_128": file_digest(path), "faults": [("", reason)]})


def source_of_shards(
    path: Path,
    kind: Kind,
    names: ShardNames,
    indexed: Sequence[tuple[Container, Entry]],
    extract: Callable[[bytes], Any] | None,
    locate: Locate | None = None,
) -> Source:
    """``indexed`` follows ``names``, the shards of each split.

    Each entry has the arrays offset, size, position and label, and may have the facts compression
    and faults, a list of [place, reason].
    """
    counts = {file.name: len(entry.arrays["offset"]) for file, entry in indexed}
    offset, size, position, label = (
        np.concatenate([entry.arrays[column] for _, entry in indexed]) for column in COLUMNS
    )
    files = tuple(_with_unpacker(file, entry) for file, entry in indexed)
    numbers = np.arange(len(files), dtype=np.min_scalar_type(len(files)))
    store = PackedFiles(
        files, np.repeat(numbers, [*counts.values()]), offset, size, position, extract, locate
    )
    splits = consecutive({split: sum(counts[n] for n in names[split]) for split in names})
    rejected = [
        Skipped(f"{file.name}, {place}" if place else file.name, reason)
        for file, entry in indexed
        for place, reason in entry.facts.get("faults", ())
    ]
    return Source(path=path, kind=kind, store=store, labels=label, splits=splits, rejected=rejected)


def _with_unpacker(file: Container, entry: Entry) -> Container:
    if (compression := entry.facts.get("compression", "none")) == "none":
        return file
    length = int((entry.arrays["offset"] + entry.arrays["size"]).max(initial=0))
    return dataclasses.replace(file, unpack=functools.partial(inflate, compression, length=length))
