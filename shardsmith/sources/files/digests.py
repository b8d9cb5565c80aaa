"""The digests of loose files by their stamps, as workers find them and the cache keeps them."""

from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.sources.files import cache

# Notes of files. Unless it is said otherwise: one for each stamp, in ascending order.
Digests = NDArray[np.void]

_NOTE = np.dtype([("stamp", "<u8"), ("xxh3", "V16")])
_VERSION = "2"


def note_of(stamp: int, content: bytes) -> bytes:
    return stamp.to_bytes(8, "little") + xxhash.xxh3_128_digest(content)


def with_notes(digests: Digests, notes: bytes) -> Digests:
    """``notes`` are any number of `note_of`, in any order."""
    joined = np.concatenate([digests, np.frombuffer(notes, _NOTE)])
    return joined[np.unique(joined["stamp"], return_index=True)[1]]


def look_up(digests: Digests, stamps: Ints) -> tuple[NDArray[np.bool_], NDArray[np.void]]:
    """Whether each file is known, and its digest: zeros if it is not."""
    found = np.zeros(len(stamps), _NOTE["xxh3"])
    if not len(digests):
        return np.zeros(len(stamps), bool), found
    nearest = digests.take(np.searchsorted(digests["stamp"], stamps), mode="clip")
    is_known = nearest["stamp"] == stamps
    found[is_known] = nearest["xxh3"][is_known]
    return is_known, found


def load_digests(root: Path) -> Digests:
    entry = cache.load(_name(root), _VERSION)
    return entry.arrays["digests"] if entry else np.zeros(0, _NOTE)


def store_digests(root: Path, digests: Digests, stamps: Ints) -> None:
    """Those of ``stamps`` alone, so that files which are gone are forgotten."""
    kept = digests[np.isin(digests["stamp"], stamps)]
    cache.store(_name(root), _VERSION, cache.Entry({"digests": kept}))


def _name(root: Path) -> str:
    status = root.stat()
    return f"files {status.st_dev} {status.st_ino}"
