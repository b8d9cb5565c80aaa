"""Putting free memory in a known state."""

import contextlib
import mmap
import os


def touch_free(most: int) -> None:
    """Write to this many bytes of free memory, and free them again.

    A virtual machine may hand free pages to its host within seconds. Whoever uses them next waits
    to get them back, which would count against the side that follows a slow one.
    """
    free = os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE
    pages = max(1, min(most, free // 2) // mmap.PAGESIZE)  # more might evict the source
    with mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # a kernel without huge pages is only slower
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(pages)
