"""Two ways to identify files: by a stat signature, without reading, and by their content."""

import os
import struct
import time
from collections.abc import Iterable
from pathlib import Path
from typing import SupportsInt

import xxhash

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import file_digest
from shardsmith.core.index import Fingerprint
from shardsmith.storage.files import size_of

_FIELDS = struct.Struct("<QqqQ")
_SECOND = 10**9


def stat_signature(status: os.stat_result) -> int:
    """A file's size, mtime, ctime and inode, in 64 bits."""
    fields = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return xxhash.xxh3_64_intdigest(_FIELDS.pack(*fields))


def is_settled(status: os.stat_result) -> bool:
    """Whether the file system's clock has ticked since the last write, so the next would show."""
    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return time.time_ns() - status.st_ctime_ns > tick


def require_signature(path: Path | str, signature: int, descriptor: int | None = None) -> None:
    """Raise unless the file, or its open ``descriptor``, still has this stat signature."""
    try:
        is_same = stat_signature(os.stat(path if descriptor is None else descriptor)) == signature
    except OSError:
        is_same = False
    if not is_same:
        raise changed(path)


def changed(path: Path | str) -> DataError:
    return DataError(f"{path}: changed while it was in use. Let it settle, then run this again.")


def fingerprint(files: Iterable[tuple[str, SupportsInt, bytes]]) -> Fingerprint:
    """One digest from each file's relative name, size and XXH3-128: blind to place and time."""
    hasher, count, total = xxhash.xxh3_128(), 0, 0
    for name, size, content_digest in files:
        hasher.update(b"%b\0%d\0%b" % (os.fsencode(name), int(size), content_digest))
        count, total = count + 1, total + int(size)
    return Fingerprint(count, total, hasher.hexdigest())


def fingerprint_of_file(path: Path) -> Fingerprint:
    """A fingerprint of content alone, for a list of labels, whose name and place do not matter."""
    return fingerprint([("", size_of(path), bytes.fromhex(file_digest(path)))])


def combined(*parts: Fingerprint) -> Fingerprint:
    digest = xxhash.xxh3_128_hexdigest("".join(part.xxh3_128 for part in parts).encode())
    return Fingerprint(sum(p.files for p in parts), sum(p.bytes for p in parts), digest)
