"""What the standard library does not offer: atomic exchange, patient locks, one sync for many."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_AT_FDCWD = -100
_EXCHANGE = 2  # both Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP
# Past this many files, one flush of the file system is quicker than one for each.
_SYNCED_ONE_BY_ONE = 256
_LOCK_RETRY_SECONDS = 0.05


def exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. Return False where the system or the file system cannot."""
    first, second = os.fsencode(one), os.fsencode(other)
    if call := _libc("renameat2"):
        return bool(call(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE) == 0)
    if call := _libc("renamex_np"):
        return bool(call(first, second, _EXCHANGE) == 0)
    return False


def lock(descriptor: int, patience: float) -> bool:
    """Lock an open file until it is closed. Return False if it stays held for ``patience`` seconds.

    The system releases the lock when its holder dies.
    """
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Any other answer means a file system without locks, which must still be usable.
            # They say so in many ways: ENOLCK, ENOSYS, ENOTSUP, EBADF for a folder, 524 on a Cray.
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_LOCK_RETRY_SECONDS)
        else:
            return True


def sync_tree(folder: Path, names: Sequence[str]) -> None:
    """Make these files, and the folders that hold them, survive a power cut."""
    if len(names) > _SYNCED_ONE_BY_ONE and (call := _libc("syncfs")):
        with _opened(folder) as descriptor:
            if call(descriptor) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
        return
    for name in names:
        sync_file(folder / name)
    for parent in {parent for name in names for parent in Path(name).parents}:
        sync_folder(folder / parent)


def sync_file(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    # Some network file systems refuse this, and have no need of it.
    with contextlib.suppress(OSError):
        sync_file(folder)


def delete_tree(folder: Path) -> None:
    """Delete as much as can be deleted, also below folders that were made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and not folder.is_symlink():
        for parent, _, _ in os.walk(folder):
            with contextlib.suppress(OSError):
                Path(parent).chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@functools.cache
def _libc(name: str) -> Any:
    return getattr(ctypes.CDLL(None, use_errno=True), name, None)
