"""Read a file once, front to back, hashing it and perhaps inflating it on the way."""

import contextlib
import io
import mmap
import sys
import zlib
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import xxhash

from shardsmith.core.errors import DataError, located
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.parallel import tick
from shardsmith.storage.files import is_file, open_sequential, size_of

Compression = Literal["none", "gzip", "zlib"]

_BUFFER_BYTES = 2**16
# No multiple of a page. The buffer lies 16 bytes past one, and on AMD's Zen a read into it from
# the start of a page is five times as slow.
_PLAIN_BUFFER_BYTES = 2**20 + 64
_TICK_BYTES = 32 * 2**20
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS}


class _Hashing(io.RawIOBase):
    def __init__(self, file: io.FileIO) -> None:
        self.hasher = xxhash.xxh3_128()
        self._file = file
        self._unreported = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer) or 0
        self.hasher.update(memoryview(buffer)[:count])
        self._unreported += count
        if self._unreported >= _TICK_BYTES:
            tick(self._unreported)
            self._unreported = 0
        return count


class _Inflating(io.RawIOBase):
    """Never inflates more than is asked for, and knows a cut stream from a whole one."""

    def __init__(self, raw: _Hashing, compression: Compression) -> None:
        self._raw, self._compression = raw, compression
        self._inflater = zlib.decompressobj(_WINDOW_BITS[compression])

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._inflater.eof:
                if not (pending := self._inflater.unused_data or self._raw.read(_BUFFER_BYTES)):
                    return 0
                self._inflater = zlib.decompressobj(_WINDOW_BITS[self._compression])
            else:
                pending = self._inflater.unconsumed_tail or self._raw.read(_BUFFER_BYTES) or b""
            try:
                data = self._inflater.decompress(pending, min(len(buffer), CHUNK_BYTES))
            except zlib.error:
                raise DataError(f"is damaged: its {self._compression} stream breaks.") from None
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not pending and not self._inflater.eof:
                raise DataError(f"is cut short: its {self._compression} stream does not end.")


@dataclass(frozen=True)
class Stream:
    """The uncompressed content of a file."""

    reader: io.BufferedReader
    _raw: _Hashing

    def xxh3_128(self) -> str:
        """The digest of the file as it is on disk. Reads what is left of it."""
        while self._raw.read(CHUNK_BYTES):
            pass
        return self._raw.hasher.hexdigest()


@contextlib.contextmanager
def open_stream(path: Path, compression: Compression = "none") -> Iterator[Stream]:
    with open_sequential(path) as file:
        raw = _Hashing(file)
        if compression == "none":
            yield Stream(io.BufferedReader(raw, _PLAIN_BUFFER_BYTES), raw)
        else:
            yield Stream(io.BufferedReader(_Inflating(raw, compression), _BUFFER_BYTES), raw)


def read_ahead(
    path: Path, size: int, overlap: int
) -> Generator[tuple[int, memoryview], None, None]:
    """A file in blocks of ``size`` bytes, each read by a thread while the last one is in use.

    Yields a block's length, and a view that is valid until the next is asked for. After the block,
    the view has the next ``overlap`` bytes of the file, or zeros where that has ended.
    """
    size = min(size, size_of(path) + 1)
    # On a page boundary, to which the kernel copies fastest.
    views = [memoryview(mmap.mmap(-1, size + overlap, mmap.MAP_PRIVATE)) for _ in range(2)]

    def read(number: int) -> tuple[int, memoryview]:
        view = views[number % 2]
        file.seek(number * size)
        count = file.readinto(view)
        length = min(count, size)
        view[count : length + overlap] = bytes(length + overlap - count)
        return length, view[: length + overlap]

    with io.BufferedReader(open_sequential(path)) as file, ThreadPoolExecutor(1) as thread:
        number, (length, view) = 0, read(0)
        while length == size:
            following = thread.submit(read, number := number + 1)
            yield length, view
            tick(length)
            length, view = following.result()
    yield length, view


def inflate(compression: Compression, path: Path, target: Path, length: int = sys.maxsize) -> None:
    """Write a file's uncompressed content. What lies past ``length`` may be damaged."""
    with located(path), open_stream(path, compression) as stream, target.open("wb") as copy:
        # Past the buffer, which would read ahead.
        while length and (chunk := stream.reader.raw.read(min(length, CHUNK_BYTES))):
            length -= copy.write(chunk)


def first_bytes(path: Path, count: int, compression: Compression = "none") -> bytes:
    """How a file's uncompressed content begins. Nothing, for what is no regular file."""
    if not is_file(path):
        return b""
    with open_stream(path, compression) as stream:
        return (stream.reader.raw if compression == "none" else stream.reader).read(count) or b""
