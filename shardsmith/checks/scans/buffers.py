"""Read files a block at a time, as fast as the kernel can."""

import contextlib
import io
import os
from pathlib import Path

import numpy as np

# Small enough to be searched and hashed from the processor's cache.
BLOCK_BYTES = 2**19
PAGE_BYTES = 2**12


def aligned(size: int) -> memoryview:
    """Zeros that begin on a page, to which the kernel copies about a fifth faster."""
    memory = np.zeros(size + PAGE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % PAGE_BYTES :][:size].data


def open_sequential(path: Path) -> io.FileIO:
    """With a longer read-ahead, so that the disk works on while a block is checked."""
    file = io.FileIO(path)
    if hasattr(os, "posix_fadvise"):  # macOS has none
        with contextlib.suppress(OSError):  # it is only advice
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
    return file
