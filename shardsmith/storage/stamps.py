"""Telling, without reading a file, that it is as it was."""

import os
import struct
import time
from pathlib import Path

import xxhash

from shardsmith.core.errors import DataError

_FIELDS = struct.Struct("<QqqQ")
_SECOND = 10**9


def stamp_of(status: os.stat_result) -> int:
    """Size, mtime, ctime and inode, in 64 bits."""
    fields = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return xxhash.xxh3_64_intdigest(_FIELDS.pack(*fields))


def is_settled(status: os.stat_result) -> bool:
    """Whether the file system's clock has ticked since the last write, so the next would show."""
    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return time.time_ns() - status.st_ctime_ns > tick


def require_stamp(path: Path | str, stamp: int, descriptor: int | None = None) -> None:
    try:
        is_same = stamp_of(os.stat(path if descriptor is None else descriptor)) == stamp  # noqa: PTH116
    except OSError:
        is_same = False
    if not is_same:
        raise changed(path)


def changed(path: Path | str) -> DataError:
    return DataError(f"{path}: changed while it was in use. Let it settle, then run this again.")
