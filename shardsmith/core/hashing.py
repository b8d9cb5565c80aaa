"""XXH3-128, the one digest that shardsmith uses: `xxhsum -H2` prints the same."""

import functools
import io
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import xxhash

from shardsmith.core.errors import unreadable_file

# Small enough to be hashed from the processor's cache, large enough to keep a disk streaming.
CHUNK_BYTES = 2**20
DIGEST_LETTERS = 32

Hasher = xxhash.xxh3_128


def digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def chunks_of(path: Path, start: int = 0, length: int | None = None) -> Iterator[memoryview]:
    """A file, or a range of it, in pieces. Each piece is valid until the next is asked for."""
    # On a page boundary, to which the kernel copies up to four times as fast.
    buffer = memoryview(mmap.mmap(-1, CHUNK_BYTES, mmap.MAP_PRIVATE))
    left = sys.maxsize if length is None else length
    with io.FileIO(path) as file:
        file.seek(start)
        while left > 0 and (count := file.readinto(buffer[:left])):
            yield buffer[:count]
            left -= count


def file_digest(path: Path, start: int = 0, length: int | None = None) -> str:
    hasher = xxhash.xxh3_128()
    try:
        for chunk in chunks_of(path, start, length):
            hasher.update(chunk)
    except OSError as error:
        raise unreadable_file(path, error) from None
    return hasher.hexdigest()


@functools.cache
def code_digest() -> str:
    """Names this copy of the library, so that work done by other code is never trusted."""
    hasher = Hasher()
    for parent, folders, names in os.walk(Path(__file__).parents[1]):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        # An editor's lock file may be a dangling link that is named like a module.
        for name in sorted(name for name in names if name.endswith(".py") and name[0] != "."):
            with io.FileIO(f"{parent}/{name}") as file:  # pathlib would take twice as long
                hasher.update(file.readall() + b"\0")
    return hasher.hexdigest()


def code_version() -> str:
    """A text that names the code that decides an image's bytes: the library and the codecs."""
    import PIL
    import simplejpeg

    codecs = f"Pillow {PIL.__version__}, simplejpeg {simplejpeg.__version__}"
    return f"shardsmith {code_digest()[:16]} with {codecs}"
