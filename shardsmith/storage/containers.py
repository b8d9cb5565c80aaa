"""Files that hold many records: index and hash each in one pass, at most once."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.blocks import is_mappable
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, file_digest
from shardsmith.core.parallel import Pool
from shardsmith.storage import cache
from shardsmith.storage.cache import Entry
from shardsmith.storage.stamps import is_settled, require_stamp, stamp_of

# Reads a file once. The facts of its entry include "xxh3_128", the digest of that file.
Indexer = Callable[[Path], Entry]

_HASH = "hash"


@dataclass(frozen=True)
class Container:
    """A file as it was when it was indexed."""

    path: Path
    name: str
    size: int
    stamp: int
    is_settled: bool
    xxh3_128: str = ""  # if it is known yet: see `digest_of`
    # For a file that cannot seek: writes what its records' offsets refer to, to a second path.
    unpack: Callable[[Path, Path], None] | None = None

    @classmethod
    def at(cls, path: Path, name: str) -> "Container":
        try:
            status = path.stat()
        except OSError as error:
            raise DataError(f"{path}: cannot be read ({error.strerror}). Mend it.") from None
        return cls(path.absolute(), name, status.st_size, stamp_of(status), is_settled(status))


def index_containers(
    root: Path,
    names: Sequence[str],
    indexer: Indexer,
    recipe: str,
    pool: Pool,
    also_read: Sequence[Container] = (),
    unhashing: Indexer | None = None,
) -> list[tuple[Container, Entry]]:
    """Index files in parallel, or find them in the cache.

    ``recipe`` names the indexer and its settings; ``also_read`` are other files that it reads.
    ``unhashing`` gives the same index without the digest, which a spare core may then work on.
    """
    files = [Container.at(root / name, name) for name in names]
    keys = [_cache_key(recipe, file, also_read) for file in files]
    entries = {n: entry for n, key in enumerate(keys) if (entry := cache.load(*key))}
    missing = [n for n in range(len(files)) if n not in entries]
    if unhashing and len(missing) == 1 and _has_digest_coming(files[missing[0]], pool):
        indexer = unhashing
    task = functools.partial(_index, indexer, also_read)
    made = pool.map(task, [files[n] for n in missing], [files[n].size for n in missing], "indexing")
    with contextlib.closing(made):
        for n, entry in zip(missing, made, strict=True):
            entries[n] = entry
            if all(each.is_settled for each in (files[n], *also_read)):
                cache.store(*keys[n], entry)
    return [(_with_digest(file, entries[n]), entries[n]) for n, file in enumerate(files)]


def hash_containers(root: Path, names: Sequence[str], pool: Pool) -> list[Container]:
    """The same, for files that need no index."""
    return [file for file, _ in index_containers(root, names, _hash, _HASH, pool)]


def digest_of(file: Container, pool: Pool) -> str:
    """Waits for it, if indexing left it to a spare core."""
    return file.xxh3_128 or pool.result_of(_hash_once, file, file.size, "hashing")


def _cache_key(
    recipe: str, file: Container, also_read: Sequence[Container] = ()
) -> tuple[str, str]:
    status = file.path.stat()
    stamps = " ".join(str(each.stamp) for each in (file, *also_read))
    return f"{recipe} {status.st_dev} {status.st_ino}", f"{stamps} {code_digest()}"


def _with_digest(file: Container, entry: Entry) -> Container:
    digest = entry.facts.get("xxh3_128") or _cached_digest(file)
    return dataclasses.replace(file, xxh3_128=digest)


def _cached_digest(file: Container) -> str:
    entry = cache.load(*_cache_key(_HASH, file))
    return entry.facts["xxh3_128"] if entry else ""


def _has_digest_coming(file: Container, pool: Pool) -> bool:
    """Only the page cache is read twice.

    This look fetches a page of a cold file, so the indexer may take that file for cached and hash
    it in a thread. Whichever of the two readers is behind finds its pages cached, and catches up.
    """
    return bool(_cached_digest(file)) or (
        file.is_settled and is_mappable(file.path) and pool.begin(_hash_once, file)
    )


def _hash_once(file: Container) -> str:
    entry = cache.cached(*_cache_key(_HASH, file), lambda: _index(_hash, (), file))
    digest: str = entry.facts["xxh3_128"]
    return digest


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
