"""A store with one file for each record."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, distinct, windows
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.parallel import Pool
from shardsmith.core.source import Fingerprint, Origins, Rejection
from shardsmith.sources.files import cache
from shardsmith.sources.files.fingerprint import combined, fingerprint
from shardsmith.sources.files.stamps import changed, require_stamp
from shardsmith.sources.files.walk import Listing, unreadable

_HASH_TASK_BYTES = 64 * 2**20
_HASH_TASK_FILES = 4096


@dataclass(frozen=True)
class LooseFiles:
    """Each row's payload is a whole file. ``listed_in`` is of a file that describes them."""

    listing: Listing
    listed_in: Fingerprint | None = None

    @property
    def sizes(self) -> Ints:
        return self.listing.sizes

    @property
    def has_exact_sizes(self) -> bool:
        return True

    @property
    def unpacked_bytes(self) -> int:
        return 0

    def take(self, rows: Ints) -> "LooseFiles":
        return LooseFiles(self.listing.take(rows))

    def read(self) -> list[bytes | Rejection]:
        # Neighbours by name tend to be neighbours on disk.
        order = sorted(range(len(self.sizes)), key=self.listing.names.__getitem__)
        contents = {row: self.read_one(row) for row in order}
        return [contents[row] for row in range(len(order))]

    def name(self, row: int) -> str:
        return self.listing.names[row]

    def origins(self) -> Origins:
        count = len(self.sizes)
        return Origins(self.listing.names, np.arange(count), np.zeros(count, np.uint8))

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        listing = self.listing.take(distinct(rows))
        digests = _digests(listing, self.listing.stamps, pool)
        own = fingerprint(zip(listing.names, listing.sizes, map(bytes, digests), strict=True))
        return combined(self.listed_in, own) if self.listed_in else own

    def seekable(self, scratch: Path, pool: Pool) -> "LooseFiles":
        return self

    def require_unchanged(self, rows: Ints) -> None:
        for row in distinct(rows):
            require_stamp(self._path(row), int(self.listing.stamps[row]))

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
                require_stamp(path, int(self.listing.stamps[row]), descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            raise changed(path) from None
        except OSError as error:
            return Rejection(unreadable(error))
        return content


def _digests(listing: Listing, present: Ints, pool: Pool) -> NDArray[np.uint8]:
    """Sixteen bytes a file. Only files that the cache does not know are read."""
    digests = np.zeros((len(listing.names), 16), np.uint8)
    if not listing.names:
        return digests
    status = listing.root.stat()
    name = f"files {status.st_dev} {status.st_ino}"
    entry = cache.load(name, "1") or cache.Entry(
        {"stamps": listing.stamps[:0], "xxh3": digests[:0]}
    )
    stamps, known = entry.arrays["stamps"], entry.arrays["xxh3"]
    is_known = np.isin(listing.stamps, stamps)
    digests[is_known] = known[np.searchsorted(stamps, listing.stamps[is_known])]
    missing = np.flatnonzero(~is_known)
    if len(missing):
        digests[missing] = _hash_in_parallel(listing.take(missing), pool)
        fresh = missing[listing.settled[missing] & digests[missing].any(axis=1)]
        kept = np.isin(stamps, present)  # hashed for another selection, and still there
        stamps, first = np.unique(np.r_[stamps[kept], listing.stamps[fresh]], return_index=True)
        known = np.concatenate([known[kept], digests[fresh]])[first]
        cache.store(name, "1", cache.Entry({"stamps": stamps, "xxh3": known}))
    return digests


def _hash_in_parallel(listing: Listing, pool: Pool) -> NDArray[np.uint8]:
    spans = list(windows(listing.sizes, _HASH_TASK_BYTES, _HASH_TASK_FILES))
    tasks = (LooseFiles(listing.take(np.arange(*span))) for span in spans)
    weights = [int(listing.sizes[start:stop].sum()) for start, stop in spans]
    with contextlib.closing(pool.map(_hash_each, tasks, weights, "hashing")) as hashed:
        return np.frombuffer(b"".join(hashed), np.uint8).reshape(-1, 16)


def _hash_each(files: LooseFiles) -> bytes:
    """A file that cannot be read has a digest of zeros; the build names it."""
    contents = map(files.read_one, range(len(files.sizes)))
    return b"".join(
        xxhash.xxh3_128_digest(each) if isinstance(each, bytes) else bytes(16) for each in contents
    )
