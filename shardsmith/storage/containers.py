"""Files that hold many records: index and hash each in one pass, and cache the result."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.hashing import code_digest, file_digest
from shardsmith.core.parallel import Pool
from shardsmith.storage import cache
from shardsmith.storage.cache import Entry
from shardsmith.storage.files import reading
from shardsmith.storage.identity import is_settled, require_signature, stat_signature

# Indexes one file. If it hashes the file on the way, it gives the digest as the fact "xxh3_128";
# otherwise the file is read once more for that.
Indexer = Callable[[Path], Entry]


@dataclass(frozen=True)
class Container:
    """A file as it was when it was indexed. ``name`` is relative to the source."""

    path: Path
    name: str
    size: int
    signature: int
    is_settled: bool
    xxh3_128: str = ""  # once it is indexed
    # For a file that cannot seek: writes what its records' offsets refer to, to a second path.
    unpack: Callable[[Path, Path], None] | None = None

    @classmethod
    def at(cls, path: Path, name: str) -> "Container":
        with reading(path):
            status = path.stat()
        signature = stat_signature(status)
        return cls(path.absolute(), name, status.st_size, signature, is_settled(status))

    def require_unchanged(self) -> None:
        require_signature(self.path, self.signature)

    def cache_name(self, recipe: str) -> str:
        """The cache's name for what ``recipe`` makes of this file. A move does not change it."""
        with reading(self.path):
            status = self.path.stat()
        return f"{recipe} {status.st_dev} {status.st_ino}"


def index_containers(
    root: Path,
    names: Sequence[str],
    indexer: Indexer,
    recipe: str,
    pool: Pool,
) -> list[tuple[Container, Entry]]:
    """Each named file below ``root`` with its index: from the cache, or made in the pool.

    ``recipe`` names the indexer and its settings.
    """
    files = [Container.at(root / name, name) for name in names]
    keys = [(file.cache_name(recipe), f"{file.signature} {code_digest()}") for file in files]
    entries = {n: entry for n, key in enumerate(keys) if (entry := cache.load(*key))}
    missing = [n for n in range(len(files)) if n not in entries]
    task = functools.partial(_index, indexer)
    made = pool.map(task, [files[n] for n in missing], [files[n].size for n in missing], "indexing")
    with contextlib.closing(made):
        for n, entry in zip(missing, made, strict=True):
            entries[n] = entry
            if files[n].is_settled:
                cache.store(*keys[n], entry)
    return [
        (dataclasses.replace(file, xxh3_128=entries[n].facts["xxh3_128"]), entries[n])
        for n, file in enumerate(files)
    ]


def hash_containers(root: Path, names: Sequence[str], pool: Pool) -> list[Container]:
    """Each named file below ``root`` with its digest, for files that need no index."""
    return [file for file, _ in index_containers(root, names, _no_index, "hash", pool)]


def _no_index(path: Path) -> Entry:
    return Entry({})


def _index(indexer: Indexer, file: Container) -> Entry:
    try:
        with reading(file.path):
            entry = indexer(file.path)
        if not entry.facts.get("xxh3_128"):
            entry.facts["xxh3_128"] = file_digest(file.path)
        return entry
    finally:
        file.require_unchanged()
