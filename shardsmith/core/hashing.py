"""XXH3-128, the one digest that shardsmith uses: `xxhsum -H2` prints the same."""

import contextlib
import functools
import io
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import xxhash

from shardsmith.core.blocks import Blocks
from shardsmith.core.errors import DataError

# Small enough to be hashed from the processor's cache, large enough to keep a disk streaming.
CHUNK_BYTES = 2**20
_MAPPED_CHUNK_BYTES = 2**23
DIGEST_LETTERS = 32

Hasher = xxhash.xxh3_128


def digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest_after(hasher: Hasher, more: bytes) -> str:
    """Of what the hasher has been fed, and then of ``more``. The hasher stays as it is."""
    ahead = hasher.copy()
    ahead.update(more)
    return ahead.hexdigest()


def chunks_of(path: Path, start: int = 0, length: int | None = None) -> Iterator[memoryview]:
    """A file, or a range of it, in pieces. Each piece is valid until the next is asked for."""
    with Blocks(path) as blocks:
        stop = blocks.size if length is None else start + length
        while start < stop:
            lengths = (min(each, stop - start) for each in (CHUNK_BYTES, _MAPPED_CHUNK_BYTES))
            if not (chunk := blocks.at(start, *lengths)):
                return
            yield chunk
            start += len(chunk)


def file_digest(path: Path, start: int = 0, length: int | None = None) -> str:
    hasher = xxhash.xxh3_128()
    try:
        for chunk in chunks_of(path, start, length):
            hasher.update(chunk)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    return hasher.hexdigest()


@contextlib.contextmanager
def hashing(
    blocks: Blocks, may_use_thread: bool = True
) -> Iterator[tuple[Hasher | None, Callable[[], str]]]:
    """For a pass over a whole file: a hasher for it to feed, and a function for the digest.

    A cached file is hashed on a second core instead, and then there is no hasher.
    """
    if blocks.is_mapping and may_use_thread:
        with _hashing_aside(blocks.path) as wait:
            yield None, wait
    else:
        hasher = Hasher()
        yield hasher, hasher.hexdigest


@contextlib.contextmanager
def _hashing_aside(path: Path) -> Iterator[Callable[[], str]]:
    hasher, is_over = Hasher(), threading.Event()
    is_hashed = False

    def work() -> None:
        nonlocal is_hashed
        with contextlib.suppress(OSError, MemoryError):
            for chunk in chunks_of(path):
                if is_over.is_set():
                    return
                hasher.update(chunk)
            is_hashed = True

    def wait() -> str:
        thread.join()
        return hasher.hexdigest() if is_hashed else file_digest(path)  # which names the fault

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield wait
    finally:
        is_over.set()
        thread.join()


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
    """All the code that decides a byte of output: the library's own, and the image codecs."""
    import PIL
    import simplejpeg

    codecs = f"Pillow {PIL.__version__} and simplejpeg {simplejpeg.__version__}"
    return f"shardsmith {code_digest()[:16]} with {codecs}"
