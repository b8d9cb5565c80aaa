"""Look at a large file block by block, without copying what the page cache holds already."""

import contextlib
import fcntl
import io
import mmap
import os
import signal
import sys
from pathlib import Path

# For less, a copy is quicker than a mapping.
_MAPPED_FROM_BYTES = 2**21
_MAPPED_AT_ONCE = 2**23


def open_sequential(path: Path) -> io.FileIO:
    """With a longer read-ahead, so that the disk works on while a block is looked at."""
    file = io.FileIO(path)
    if hasattr(os, "posix_fadvise"):  # macOS has none
        with contextlib.suppress(OSError):  # it is only advice
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
    return file


class Blocks:
    """An open file. Use it in a ``with`` block.

    A mapped page that cannot be had kills the process. So a block is mapped only if it is cached,
    and only under a lease: no one can open the file for writing until the block is done with, or
    the kernel's patience (45 s) ends. All else is read, which is the quicker way from a disk.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, open_sequential(path)
        self._buffer = memoryview(b"")
        self._pages: mmap.mmap | None = None
        self._mapped = range(0)
        descriptor = self._file.fileno()
        size = os.fstat(descriptor).st_size
        # Not judged by its head, which whoever told the file's kind has just read.
        is_cached = size >= _MAPPED_FROM_BYTES and _is_cached(descriptor, size // 2)
        self._is_leased = is_cached and _lease(descriptor)
        self.size = os.fstat(descriptor).st_size  # as it is under the lease

    def __enter__(self) -> "Blocks":
        return self

    def __exit__(self, *_: object) -> None:
        self._let_go()
        self._file.close()

    @property
    def is_mapping(self) -> bool:
        """Whether blocks still come from the page cache, so that a second look costs no I/O."""
        return self._is_leased

    def at(self, start: int, length: int, if_mapped: int = 0) -> memoryview:
        """Fewer bytes only where the file ends. They are valid until the next call.

        ``if_mapped`` asks for more, where that takes no memory.
        """
        stop = min(start + max(length, if_mapped), self.size)
        if start < stop and self._is_leased and (pages := self._pages_with(start, stop)):
            return memoryview(pages)[start - self._mapped.start : stop - self._mapped.start]
        return self._read(start, max(0, min(length, self.size - start)))

    def _pages_with(self, start: int, stop: int) -> mmap.mmap | None:
        """None, now and from now on, if they cannot be mapped safely."""
        if start in self._mapped and stop <= self._mapped.stop:
            return self._pages
        self._unmap()
        start -= start % mmap.ALLOCATIONGRANULARITY
        stop, descriptor = min(max(stop, start + _MAPPED_AT_ONCE), self.size), self._file.fileno()
        with contextlib.suppress(OSError):  # no room for a mapping, or no such thing here
            if _is_unwanted(descriptor) and _is_cached(descriptor, stop - 1):
                pages = mmap.mmap(descriptor, stop - start, access=mmap.ACCESS_READ, offset=start)
                self._pages, self._mapped = pages, range(start, stop)
                return pages
        self._let_go()
        return None

    def _unmap(self) -> None:
        """A stale view may keep the mapping itself, which then at least takes no memory."""
        if self._pages:
            self._pages.madvise(mmap.MADV_DONTNEED)
        self._pages, self._mapped = None, range(0)

    def _read(self, start: int, length: int) -> memoryview:
        if length > len(self._buffer):
            self._buffer = _read_buffer(length)
        self._file.seek(start)
        count = 0
        while count < length and (more := self._file.readinto(self._buffer[count:length])):
            count += more
        return self._buffer[:count]

    def _let_go(self) -> None:
        if self._is_leased:
            self._is_leased = False
            self._unmap()
            _end_lease(self._file.fileno())


def is_mappable(path: Path) -> bool:
    """Whether a pass over the file is likely to cost no I/O, and no copy."""
    with contextlib.suppress(OSError), Blocks(path) as blocks:
        return blocks.is_mapping
    return False


def _read_buffer(size: int) -> memoryview:
    """A large one begins on a page, to which the kernel copies about a fifth faster."""
    return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE) if size >= 2**16 else bytearray(size))


def _is_cached(descriptor: int, offset: int) -> bool:
    if sys.platform == "linux" and hasattr(os, "RWF_NOWAIT"):
        # Python raises the second where the kernel is too old for the flag.
        with contextlib.suppress(OSError, NotImplementedError):
            return os.preadv(descriptor, [bytearray(1)], offset, os.RWF_NOWAIT) == 1
    return False


def _lease(descriptor: int) -> bool:
    """Only the owner gets one, and only while no one has the file open for writing."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            # A waiting writer is announced by a signal, and the usual one would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            return True
    return False


def _is_unwanted(descriptor: int) -> bool:
    """Whether no writer waits for the lease to end."""
    return sys.platform == "linux" and fcntl.fcntl(descriptor, fcntl.F_GETLEASE) == fcntl.F_RDLCK


def _end_lease(descriptor: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # the kernel has ended it already
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
