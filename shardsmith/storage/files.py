"""Open, read and look at one file of a source. Formats never call the file system themselves."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

from shardsmith.core.errors import DataError, unreadable_file
from shardsmith.core.filetypes import HEAD_BYTES, wrong_file_type


def exists(path: Path | str) -> bool:
    """Whether anything is there. False also for a broken link, and where access is denied."""
    return os.path.exists(path)


def is_file(path: Path | str) -> bool:
    return os.path.isfile(path)


def is_folder(path: Path | str) -> bool:
    return os.path.isdir(path)


def is_link(path: Path | str) -> bool:
    return os.path.islink(path)


def absolute(path: Path) -> Path:
    """The path from the root, without "..". Unlike `real_path`, it keeps a link's own name."""
    return Path(os.path.abspath(path))


def real_path(path: Path) -> Path:
    """Absolute, with every link followed."""
    return Path(os.path.realpath(path))


def size_of(path: Path) -> int:
    with reading(path):
        return path.stat().st_size


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure of the file system into an error that names ``path``."""
    try:
        yield
    except OSError as error:
        raise unreadable_file(path, error) from None


@contextlib.contextmanager
def open_file(path: Path) -> Iterator[io.BufferedReader]:
    """A binary file that can seek, for a library such as tarfile or pyarrow."""
    with reading(path), path.open("rb") as file:
        yield file


def open_sequential(path: Path) -> io.FileIO:
    """Unbuffered, and with a longer read-ahead, for one pass from front to back."""
    file = io.FileIO(path)
    if hasattr(os, "posix_fadvise"):  # macOS has none
        with contextlib.suppress(OSError):  # it is only advice
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
    return file


def read_bytes(path: Path, start: int = 0, length: int | None = None) -> bytes:
    """A file, or a range of it. Fewer than ``length`` bytes only where the file ends."""
    with open_file(path) as file:
        file.seek(start)
        return file.read(length)


def read_head(path: Path) -> bytes:
    """The first bytes of a file that must hold data. Refuses a Git LFS pointer and its like."""
    head = read_bytes(path, 0, HEAD_BYTES)
    if reason := wrong_file_type(head):
        raise DataError(f"{path}: {reason}")
    return head
