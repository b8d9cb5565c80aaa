"""A store with one file for each record."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints, distinct, windows
from shardsmith.core.index import DIGEST, Digests, Fingerprint, Origins, Rejection, Stamp
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.parallel import Pool
from shardsmith.storage.digests import (
    load_digests,
    look_up,
    note_of,
    places_of,
    store_digests,
    with_notes,
)
from shardsmith.storage.identity import (
    changed,
    combined,
    fingerprint,
    fingerprint_of_file,
    require_signature,
)
from shardsmith.storage.walk import Listing, unreadable

_HASH_TASK_BYTES = 64 * 2**20
_HASH_TASK_FILES = 4096


@dataclass(frozen=True)
class LooseFiles:
    """Each row's payload is a whole file. ``listed_in`` is a file that gives their labels."""

    listing: Listing
    listed_in: Path | None = None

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

    def read(
        self, hashed: bytearray | None = None, may_lend: bool = False
    ) -> list[bytes | Rejection]:
        # Neighbours by name tend to be neighbours on disk.
        order = sorted(range(len(self.sizes)), key=self.listing.names.__getitem__)
        contents = {row: self.read_one(row) for row in order}
        in_order = [contents[row] for row in range(len(order))]
        if hashed is not None:
            hashed += _notes(self.listing, in_order)
        return in_order

    def name(self, row: int) -> str:
        return self.listing.names[row]

    def paths(self) -> Iterator[Path]:
        yield from (self.listing.root / name for name in self.listing.names)
        if self.listed_in:
            yield self.listed_in.absolute()

    def origins(self) -> Origins:
        count = len(self.sizes)
        return Origins(self.listing.names, np.arange(count), np.zeros(count, np.uint8))

    def fingerprint(self, rows: Ints, pool: Pool, hashed: bytes = b"") -> Fingerprint:
        used = distinct(rows)
        return self._fingerprint(used, self._digests(used, pool, hashed) if len(rows) else ())

    def digests(self, rows: Ints, pool: Pool) -> Digests:
        """Of each of these files. One that cannot be read has zeros."""
        return np.frombuffer(b"".join(self._digests(rows, pool, b"")), DIGEST)

    def _fingerprint(self, rows: Ints, digests: Iterable[bytes]) -> Fingerprint:
        names = map(self.listing.names.__getitem__, rows)  # a copy of the listing would be large
        own = fingerprint(zip(names, self.sizes[rows], digests, strict=True))
        return combined(fingerprint_of_file(self.listed_in), own) if self.listed_in else own

    def _digests(self, rows: Ints, pool: Pool, hashed: bytes) -> Iterable[bytes]:
        """Only files that nothing knows yet are read. One that cannot be has a digest of zeros."""
        listing = self.listing
        cached = load_digests(listing.root)
        known = with_notes(cached, hashed)
        if len(missing := rows[places_of(known, listing.signatures[rows]) < 0]):
            known = with_notes(known, _hash_in_parallel(listing.take(missing), pool))
        if len(known) > len(cached):
            store_digests(listing.root, known, listing.signatures[listing.settled])
        return look_up(known, listing.signatures[rows])

    def stamp(self, rows: Ints) -> Stamp:
        used = distinct(rows)
        stamps = self.listing.signatures[used]
        is_hashed = not len(rows) or places_of(load_digests(self.listing.root), stamps).min() >= 0
        return Stamp(
            lambda: self._fingerprint(used, map(np.generic.tobytes, stamps)).xxh3_128,
            bool(self.listing.settled[used].all()),
            bool(is_hashed),
        )

    def seekable(self, scratch: Path, pool: Pool) -> "LooseFiles":
        return self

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


def _hash_in_parallel(listing: Listing, pool: Pool) -> bytes:
    spans = list(windows(listing.sizes, _HASH_TASK_BYTES, _HASH_TASK_FILES))
    tasks = (LooseFiles(listing.take(np.arange(*span))) for span in spans)
    weights = [int(listing.sizes[start:stop].sum()) for start, stop in spans]
    with contextlib.closing(pool.map(_hash_each, tasks, weights, "hashing")) as hashed:
        return b"".join(hashed)


def _hash_each(files: LooseFiles) -> bytes:
    """One at a time, since none is kept."""
    return _notes(files.listing, map(files.read_one, range(len(files.sizes))))


def _notes(listing: Listing, contents: Iterable[bytes | Rejection]) -> bytes:
    stamped = zip(listing.signatures.tolist(), contents, strict=True)
    return b"".join(note_of(stamp, each) for stamp, each in stamped if isinstance(each, bytes))
