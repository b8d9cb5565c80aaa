"""A window that moves forward over a file's uncompressed content, and hashes the file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import xxhash

from shardsmith.core.blocks import Blocks
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.parallel import tick
from shardsmith.storage.streams import Compression, Stream, open_stream

# Many records, so that each costs few calls. Mapped pages take no memory of their own.
_HELD_BYTES, _MAPPED_BYTES = 2**24, 2**26
# What zlib has inflated in the call that meets damage is lost.
_INFLATED_AT_ONCE = 2**16


class Window(Protocol):
    # Why the content ends early, once that is known.
    fault: DataError | None

    def at(self, start: int, least: int) -> memoryview:
        """Many bytes, and fewer than ``least`` only at the end. Valid until the next call."""

    def leave(self, piece: memoryview) -> None:
        """Say that the next bytes are done with, while the processor's cache still has them."""

    def xxh3_128(self) -> str:
        """The digest of the file as it is on disk. Reads what is left of it."""


@contextlib.contextmanager
def open_window(path: Path, compression: Compression) -> Iterator[Window]:
    if compression == "none":
        with Blocks(path) as blocks:
            yield _Plain(blocks)
    else:
        with open_stream(path, compression) as stream:
            yield _Inflated(stream)


class _Plain:
    def __init__(self, blocks: Blocks) -> None:
        self.fault: DataError | None = None
        self._blocks, self._hasher = blocks, xxhash.xxh3_128()
        self._hashed = self._reported = 0

    def at(self, start: int, least: int) -> memoryview:
        if start > self._reported:
            tick(start - self._reported)
            self._reported = start
        return self._blocks.at(start, max(least, _HELD_BYTES), _MAPPED_BYTES)

    def leave(self, piece: memoryview) -> None:
        self._hasher.update(piece)
        self._hashed += len(piece)

    def xxh3_128(self) -> str:
        while rest := self._blocks.at(self._hashed, CHUNK_BYTES):
            self.leave(rest)
        return self._hasher.hexdigest()


class _Inflated:
    def __init__(self, stream: Stream) -> None:
        self.fault: DataError | None = None
        self._stream, self._start, self._held = stream, 0, bytearray()

    def at(self, start: int, least: int) -> memoryview:
        held = self._held = self._held[start - self._start :]
        self._start, length = start, max(least, _HELD_BYTES)
        try:
            while len(held) < length and not self.fault:
                wanted = min(length - len(held), _INFLATED_AT_ONCE)
                if not (more := self._stream.reader.raw.read(wanted)):
                    break
                held += more
        except DataError as error:
            self.fault = error
        return memoryview(held)

    def leave(self, piece: memoryview) -> None:
        """The stream has hashed the bytes that these were inflated from."""

    def xxh3_128(self) -> str:
        return self._stream.xxh3_128()
