"""What the standard library does not offer: atomic exchange, early writeback, one sync for many."""

import contextlib
import ctypes
import functools
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

_AT_FDCWD = -100
_EXCHANGE = 2  # both Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP
_SYNC_FILE_RANGE_WRITE = 2
# Past this many files, one flush of the file system is quicker than one for each.
_SYNCED_ONE_BY_ONE = 256
_PIECES_AT_ONCE = 1024  # IOV_MAX
# Linux caches a write in runs of pages as long as itself, and long runs reach the disk sooner.
# But a virtual machine hands free runs of 2 MiB back to its host, and is slow to get them again.
_CALL_BYTES = 2**20
# Each flush commits the file system's journal, which takes the workers' processor time.
_SECONDS_BETWEEN_FLUSHES = 0.04


def exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where the system or the file system cannot."""
    first, second = os.fsencode(one), os.fsencode(other)
    if call := _libc("renameat2"):
        return bool(call(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE) == 0)
    if call := _libc("renamex_np"):
        return bool(call(first, second, _EXCHANGE) == 0)
    return False


def write_pieces(
    descriptor: int, pieces: Iterable[bytes | bytearray | memoryview], offset: int
) -> int:
    """In few calls and without joining them. Returns how many bytes they hold."""
    os.lseek(descriptor, offset, os.SEEK_SET)
    for some, size in _in_calls(pieces):
        if (count := os.writev(descriptor, some)) < size:
            rest = memoryview(b"".join(some))[count:]
            while rest:  # a disk that fills up takes a part, and only then says so
                rest = rest[os.write(descriptor, rest) :]
    return os.lseek(descriptor, 0, os.SEEK_CUR) - offset


def _in_calls(
    pieces: Iterable[bytes | bytearray | memoryview],
) -> Iterator[tuple[list[memoryview], int]]:
    """What each call is to write, and its size."""
    some: list[memoryview] = []
    size = 0
    for piece in pieces:
        view = memoryview(piece)
        while view.nbytes > (room := _CALL_BYTES - size):
            view = view.cast("B")
            yield [*some, view[:room]], _CALL_BYTES
            some, size, view = [], 0, view[room:]
        some.append(view)
        size += view.nbytes
        if len(some) == _PIECES_AT_ONCE - 1:
            yield some, size
            some, size = [], 0
    if some:
        yield some, size


def start_writeback(descriptor: int, offset: int, length: int) -> None:
    """Let the disk work while the processor does, so that the final sync has little to wait for."""
    if call := _libc("sync_file_range"):
        call(descriptor, ctypes.c_int64(offset), ctypes.c_int64(length), _SYNC_FILE_RANGE_WRITE)


class Flusher:
    """The `Companion` of writing, which has the disk empty its cache. Use it in a ``with`` block.

    Writeback only reaches that cache. Syncing a folder flushes it and, unlike syncing a shard,
    cannot swallow a write error that `sync_tree` must see.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._thread, self._is_wanted = folder, threading.Thread(), False
        self._is_paused = threading.Event()

    def __enter__(self) -> "Flusher":
        return self

    def __exit__(self, *_: object) -> None:
        self.pause()

    def follow(self) -> None:
        self._is_wanted = True
        if not self._thread.is_alive():
            self._is_paused.clear()
            self._thread = threading.Thread(target=self._work)
            self._thread.start()

    def pause(self) -> None:
        self._is_wanted = False
        self._is_paused.set()
        if self._thread.is_alive():
            self._thread.join()

    def _work(self) -> None:
        while self._is_wanted:
            self._is_wanted = False
            sync_folder(self._folder)
            self._is_paused.wait(_SECONDS_BETWEEN_FLUSHES)


def sync_tree(folder: Path, names: Iterable[str], count: int) -> None:
    """Make these ``count`` files, and the folders that hold them, survive a power cut."""
    if count > _SYNCED_ONE_BY_ONE and (call := _libc("syncfs")):
        with _opened(folder) as descriptor:
            if call(descriptor) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
        return
    synced: Sequence[Path] = ()
    for name in names:
        with _opened(folder / name) as descriptor:
            os.fsync(descriptor)
        for parent in (parents := Path(name).parents):
            if parent not in synced:
                sync_folder(folder / parent)
        synced = parents


def sync_folder(folder: Path) -> None:
    # Some network file systems refuse this, and have no need of it.
    with contextlib.suppress(OSError), _opened(folder) as descriptor:
        os.fsync(descriptor)


def delete_tree(folder: Path) -> None:
    """As much as can be deleted, also below folders that were made read-only."""
    if not folder.is_symlink():
        _empty(folder)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and not folder.is_symlink():
        for parent, _, _ in os.walk(folder):
            with contextlib.suppress(OSError):
                Path(parent).chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _empty(folder: Path | str) -> None:
    """Entry by entry, where `shutil.rmtree` would first list a million clients in memory."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                _empty(entry.path)
                os.rmdir(entry)  # noqa: PTH106
            else:
                os.unlink(entry)  # noqa: PTH108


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
