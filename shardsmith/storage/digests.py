"""The digests of loose files by their stamps, as workers find them and the cache keeps them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.storage import cache

# Notes of files. Unless it is said otherwise: one for each stamp, in ascending order.
Digests = NDArray[np.void]

_NOTE = np.dtype([("stamp", ">u8"), ("xxh3", "V16")])
_VERSION = "2"


def note_of(stamp: int, content: bytes) -> bytes:
    return stamp.to_bytes(8, "big") + xxhash.xxh3_128_digest(content)


def with_notes(digests: Digests, notes: bytes) -> Digests:
    """``notes`` are any number of `note_of`, in any order."""
    if not notes:
        return digests
    joined = np.concatenate([digests, np.frombuffer(notes, _NOTE)], dtype=_NOTE)
    joined.view(f"V{_NOTE.itemsize}").sort()  # in place and by bytes, which is by stamp
    is_repeat = joined["stamp"][1:] == joined["stamp"][:-1]
    return joined[np.r_[True, ~is_repeat]] if is_repeat.any() else joined


def places_of(digests: Digests, stamps: Ints) -> Ints:
    """Where each file's note is, or -1."""
    if not len(digests):
        return np.full(len(stamps), -1)
    known = digests["stamp"].astype(np.uint64)
    places = np.searchsorted(known, stamps)
    places[known.take(places, mode="clip") != stamps] = -1
    return places


def look_up(digests: Digests, stamps: Ints) -> Iterator[bytes]:
    """Each file's digest. One that is not known has zeros."""
    column = digests["xxh3"]
    return (bytes(16) if n < 0 else column[n].tobytes() for n in places_of(digests, stamps))


def load_digests(root: Path) -> Digests:
    entry = cache.load(_name(root), _VERSION)
    return entry.arrays["digests"] if entry else np.zeros(0, _NOTE)


def store_digests(root: Path, digests: Digests, stamps: Ints) -> None:
    """Those of ``stamps`` alone, so that files which are gone are forgotten."""
    is_kept, places = np.zeros(len(digests), bool), places_of(digests, stamps)
    is_kept[places[places >= 0]] = True
    kept = digests if is_kept.all() else digests[is_kept]
    cache.store(_name(root), _VERSION, cache.Entry({"digests": kept}))


def _name(root: Path) -> str:
    status = root.stat()
    return f"files {status.st_dev} {status.st_ino}"
