"""Files that hold many records: index and hash each in one pass, at most once."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, file_digest
from shardsmith.core.parallel import Pool
from shardsmith.sources.files import cache
from shardsmith.sources.files.cache import Entry
from shardsmith.sources.files.stamps import is_settled, require_stamp, stamp_of

# Reads a file once. The facts of its entry include "xxh3_128", the digest of that file.
Indexer = Callable[[Path], Entry]


@dataclass(frozen=True)
class Container:
    """A file as it was when it was indexed."""

    path: Path
    name: str
    size: int
    stamp: int
    xxh3_128: str = ""
    # For a file that cannot seek: writes what its records' offsets refer to, to a second path.
    unpack: Callable[[Path, Path], None] | None = None

    @classmethod
    def at(cls, path: Path, name: str) -> "Container":
        try:
            status = path.stat()
        except OSError as error:
            raise DataError(f"{path}: cannot be read ({error.strerror}). Mend it.") from None
        return cls(path.absolute(), name, status.st_size, stamp_of(status))


def index_containers(
    root: Path,
    names: Sequence[str],
    indexer: Indexer,
    recipe: str,
    pool: Pool,
    also_read: Sequence[Container] = (),
) -> list[tuple[Container, Entry]]:
    """Index files in parallel, or find them in the cache.

    ``recipe`` names the indexer and its settings; ``also_read`` are other files that it reads.
    """
    files = [Container.at(root / name, name) for name in names]
    statuses = [file.path.stat() for file in files]
    are_others_settled = all(is_settled(each.path.stat()) for each in also_read)
    is_cacheable = [are_others_settled and is_settled(status) for status in statuses]
    others = " ".join([code_digest(), *(str(each.stamp) for each in also_read)])
    keys = [
        (f"{recipe} {status.st_dev} {status.st_ino}", f"{file.stamp} {others}")
        for file, status in zip(files, statuses, strict=True)
    ]
    entries = {n: entry for n, key in enumerate(keys) if (entry := cache.load(*key))}
    missing = [n for n in range(len(files)) if n not in entries]
    task = functools.partial(_index, indexer, also_read)
    made = pool.map(task, [files[n] for n in missing], [files[n].size for n in missing], "indexing")
    with contextlib.closing(made):
        for n, entry in zip(missing, made, strict=True):
            entries[n] = entry
            if is_cacheable[n]:
                cache.store(*keys[n], entry)
    return [
        (dataclasses.replace(file, xxh3_128=entries[n].facts["xxh3_128"]), entries[n])
        for n, file in enumerate(files)
    ]


def hash_containers(root: Path, names: Sequence[str], pool: Pool) -> list[Container]:
    """The same, for files that need no index."""
    return [file for file, _ in index_containers(root, names, _hash, "hash", pool)]


def _hash(path: Path) -> Entry:
    return Entry({}, {"xxh3_128": file_digest(path)})


def _index(indexer: Indexer, also_read: Sequence[Container], file: Container) -> Entry:
    try:
        return indexer(file.path)
    except OSError as error:
        raise DataError(f"{file.path}: cannot be read ({error.strerror}). Mend it.") from None
    finally:
        for each in (file, *also_read):
            require_stamp(each.path, each.stamp)
