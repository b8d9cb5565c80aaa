"""A store with one file for each record."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from shardsmith.core.arrays import Ints, distinct, windows
from shardsmith.core.index import DIGEST, Digests, Fingerprint, Origins, Rejection, Store
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.parallel import Pool
from shardsmith.storage import cache
from shardsmith.storage.files import reading
from shardsmith.storage.identity import (
    changed,
    combined,
    fingerprint,
    fingerprint_of_file,
    require_signature,
)
from shardsmith.storage.names import NameIndex
from shardsmith.storage.walk import Listing, unreadable

_HASH_TASK_BYTES = 64 * 2**20
_HASH_TASK_FILES = 4096
_UNREAD = bytes(DIGEST.itemsize)


@dataclass(frozen=True)
class LooseFiles(Store):
    """Each row's payload is a whole file. ``listed_in`` are the files that give their labels."""

    listing: Listing
    listed_in: tuple[Path, ...] = ()

    @property
    def sizes(self) -> Ints:
        return self.listing.sizes

    @property
    def has_exact_sizes(self) -> bool:
        return True

    def take(self, rows: Ints) -> "LooseFiles":
        return LooseFiles(self.listing.take(rows))

    def read(self) -> list[bytes | Rejection]:
        # Neighbours by name tend to be neighbours on disk.
        order = sorted(range(len(self.sizes)), key=self.listing.names.__getitem__)
        contents = {row: self.read_one(row) for row in order}
        return [contents[row] for row in range(len(order))]

    def name(self, row: int) -> str:
        return self.listing.names[row]

    def paths(self) -> Iterator[Path]:
        yield from (self.listing.root / name for name in self.listing.names)
        yield from (path.absolute() for path in self.listed_in)

    def origins(self) -> Origins:
        count = len(self.sizes)
        return Origins(self.listing.names, np.arange(count), np.zeros(count, np.uint8))

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        used = distinct(rows)
        names = map(self.listing.names.__getitem__, used)  # a copy of the listing would be large
        digests = map(np.void.tobytes, self.digests(used, pool))
        own = fingerprint(zip(names, self.sizes[used], digests, strict=True))
        return combined(*map(fingerprint_of_file, self.listed_in), own) if self.listed_in else own

    def digests(self, rows: Ints, pool: Pool) -> Digests:
        """The digest of each row's file; zeros if it cannot be read.

        Cached ones are not read again.
        """
        listing = self.listing
        known = _cached_digests(listing) if len(rows) else np.zeros(0, DIGEST)
        if len(missing := distinct(rows[known[rows] == np.void(_UNREAD)])):
            known[missing] = _hash_in_parallel(listing, missing, pool)
            _cache_digests(listing, known)
        return known[rows]

    def require_unchanged(self, rows: Ints) -> None:
        for row in distinct(rows):
            require_signature(self._path(row), int(self.listing.signatures[row]))

    def _path(self, row: int) -> str:
        return f"{self.listing.root}/{self.listing.names[row]}"

    def read_one(self, row: int) -> bytes | Rejection:
        path, size = self._path(row), int(self.sizes[row])
        if size > MAX_RECORD_BYTES:
            return Rejection(f"has {size:,} bytes, over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe must not hang
            try:
                content = os.read(descriptor, size)
                while len(content) < size and (more := os.read(descriptor, size - len(content))):
                    content += more
                require_signature(path, int(self.listing.signatures[row]), descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            raise changed(path) from None
        except OSError as error:
            return Rejection(unreadable(error), may_pass=True)
        return content


def _hash_in_parallel(listing: Listing, rows: Ints, pool: Pool) -> Digests:
    runs = [
        rows[slice(*span)]
        for span in windows(listing.sizes[rows], _HASH_TASK_BYTES, _HASH_TASK_FILES)
    ]
    tasks = (LooseFiles(listing.take(run)) for run in runs)
    weights = [int(listing.sizes[run].sum()) for run in runs]
    with contextlib.closing(pool.map(_hash_each, tasks, weights, "hashing")) as hashed:
        return np.frombuffer(b"".join(hashed), DIGEST)


def _hash_each(files: LooseFiles) -> bytes:
    """One at a time, since none is kept."""
    contents = map(files.read_one, range(len(files.sizes)))
    return b"".join(
        xxhash.xxh3_128_digest(c) if isinstance(c, bytes) else _UNREAD for c in contents
    )


def _cached_digests(listing: Listing) -> Digests:
    """Each file's digest from the cache, by its stat signature; zeros where there is none."""
    known = np.zeros(len(listing.names), DIGEST)
    if entry := cache.load(_entry_name(listing), ""):
        places = NameIndex(entry.arrays["signatures"]).find(listing.signatures)
        known[places >= 0] = entry.arrays["digests"][places[places >= 0]]
    return known


def _cache_digests(listing: Listing, known: Digests) -> None:
    """Cache the digests of this listing alone, so that files which are gone are forgotten."""
    kept = listing.settled & (known != np.void(_UNREAD))
    arrays = {"signatures": listing.signatures[kept], "digests": known[kept]}
    cache.store(_entry_name(listing), "", cache.Entry(arrays))


def _entry_name(listing: Listing) -> str:
    with reading(listing.root):
        status = listing.root.stat()
    return f"files {status.st_dev} {status.st_ino}"
