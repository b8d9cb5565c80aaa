"""XXH3-128, the one digest that shardsmith uses: `xxhsum -H2` prints the same."""

import contextlib
import functools
import io
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

import xxhash

from shardsmith.core.errors import DataError

# Small enough to be hashed from the processor's cache, large enough to keep a disk streaming.
CHUNK_BYTES = 2**20
DIGEST_LETTERS = 32


def digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def open_sequential(path: Path) -> io.FileIO:
    """With a longer read-ahead, so that the disk works on while a block is looked at."""
    file = io.FileIO(path)
    if hasattr(os, "posix_fadvise"):  # macOS has none
        with contextlib.suppress(OSError):  # it is only advice
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
    return file


def read_buffer(size: int) -> memoryview:
    """Zeros. Many begin on a page, to which the kernel copies about a fifth faster."""
    is_large = size >= 2**16
    return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE) if is_large else bytearray(size))


def chunks_of(path: Path, start: int = 0, length: int | None = None) -> Iterator[memoryview]:
    """A file, or a range of it, in pieces. Each piece is valid until the next is asked for."""
    with open_sequential(path) as file:
        left = file.seek(0, 2) - start if length is None else length
        file.seek(start)
        buffer = read_buffer(max(0, min(left, CHUNK_BYTES)))
        while left > 0 and (count := file.readinto(buffer[:left])):
            yield buffer[:count]
            left -= count


def file_digest(path: Path, start: int = 0, length: int | None = None) -> str:
    hasher = xxhash.xxh3_128()
    try:
        for chunk in chunks_of(path, start, length):
            hasher.update(chunk)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    return hasher.hexdigest()


@functools.cache
def code_digest() -> str:
    """Names this copy of the library, so that work done by other code is never trusted."""
    package = Path(__file__).parents[1]
    # An editor's lock file may be a dangling link that is named like a module.
    modules = sorted(path for path in package.rglob("*.py") if not path.name.startswith("."))
    return digest(b"\0".join(path.read_bytes() for path in modules))


def code_version() -> str:
    """All the code that decides a byte of output: the library's own, and the picture codecs."""
    import PIL

    return f"shardsmith {code_digest()[:16]} with Pillow {PIL.__version__}"
