"""A shard whose records are encoded and settled, and the folder that its files go to."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shardsmith.core.arrays import Ints, boundaries, windows
from shardsmith.core.hashing import CHUNK_BYTES, Hasher, chunks_of, digest_after, file_digest
from shardsmith.engine.disk import start_writeback
from shardsmith.engine.plan import Part
from shardsmith.sidecars.manifest import FileEntry

Piece = bytes | bytearray | memoryview

_WRITEBACK_BYTES = 2**24


@dataclass(frozen=True)
class Extent:
    """Whole encoded records, in a scratch file."""

    path: Path
    offset: int
    length: int


class Hashed(NamedTuple):
    """The digest of a shard's records and this tail, taken as they were written."""

    tail: bytes
    xxh3_128: str


@dataclass(frozen=True)
class Shard:
    """File ``number`` of the ``count`` that a part was cut into."""

    part: Part
    number: int
    count: int
    extents: Sequence[Extent]
    sizes: Ints
    labels: Ints | None
    rows: Ints
    # Whether the extents are all of one scratch file, which can then become the shard.
    owns_file: bool
    # Whether each record is at the place in this file that `Batch.first` gave it.
    is_as_planned: bool
    # Only if one task wrote all of a file that has no head. It spares reading that file again.
    hashed: Hashed | None = None

    def chunks(self) -> Iterator[memoryview]:
        for extent in self.extents:
            yield from chunks_of(extent.path, extent.offset, extent.length)

    def batches(self) -> Iterator[tuple[int, Ints, bytearray]]:
        """Runs of whole records: the number of the first, their boundaries, and their bytes."""
        chunks, held = self.chunks(), bytearray()
        for start, stop in windows(self.sizes, CHUNK_BYTES):
            bounds = boundaries(self.sizes[start:stop])
            while len(held) < bounds[-1]:
                held += next(chunks)
            yield start, bounds, held[: bounds[-1]]
            del held[: bounds[-1]]


@dataclass(frozen=True)
class Output:
    """The dataset folder, while it is still hidden.

    ``hashed`` has been fed all of a scratch file, if one may become a shard with no head.
    """

    folder: Path
    hashed: Hasher | None = None

    def write(
        self,
        name: str,
        pieces: Iterable[Piece],
        file_format: str,
        part: Part | None = None,
        records: int | None = None,
    ) -> FileEntry:
        hasher, size, sent = Hasher(), 0, 0
        with self._fresh(name).open("wb") as file:
            for piece in pieces:
                hasher.update(piece)
                size += file.write(piece)
                if size - sent >= _WRITEBACK_BYTES:
                    start_writeback(file.fileno(), sent, size - sent)
                    sent = size
        split, client = (part.split, part.client) if part else (None, None)
        return FileEntry(name, size, hasher.hexdigest(), file_format, split, client, records)

    def write_shard(
        self, name: str, shard: Shard, file_format: str, head: bytes = b"", tail: bytes = b""
    ) -> FileEntry:
        """``head``, the shard's records as they are, and ``tail``. Copies only if it must."""
        if not (shard.owns_file and self._adopt(name, shard, head, tail)):
            pieces = _between(head, shard.chunks(), tail)
            return self.write(name, pieces, file_format, shard.part, len(shard.sizes))
        path, part = self.folder / name, shard.part
        size, digest = path.stat().st_size, self._digest(path, shard, tail)
        return FileEntry(name, size, digest, file_format, part.split, part.client, len(shard.sizes))

    def _digest(self, path: Path, shard: Shard, tail: bytes) -> str:
        if shard.hashed and shard.hashed.tail == tail:
            return shard.hashed.xxh3_128
        return file_digest(path) if self.hashed is None else digest_after(self.hashed, tail)

    def _adopt(self, name: str, shard: Shard, head: bytes, tail: bytes) -> bool:
        """Link rather than rename, so that the extents still hold if the build is killed now."""
        first, last = shard.extents[0], shard.extents[-1]
        assert first.offset == len(head)
        target = self._fresh(name)
        try:
            os.link(first.path, target)
        except OSError:  # a file system without hard links
            return False
        with target.open("r+b") as file:
            file.write(head)
            file.seek(last.offset + last.length)
            file.write(tail)
            file.truncate()
        return True

    def _fresh(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # an earlier attempt may have linked it to a scratch file
        return path


def _between(head: bytes, middle: Iterable[Piece], tail: bytes) -> Iterator[Piece]:
    yield head
    yield from middle
    yield tail
