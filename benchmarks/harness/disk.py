"""Putting the disk and the page cache in a known state."""

import os
import shutil
from pathlib import Path

from benchmarks.floors.plain import files_under, read_all


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def warm(folder: Path) -> None:
    read_all(folder, os.cpu_count() or 1)


def evict(folder: Path) -> None:
    """Drop a folder's files from the page cache. They must have been synced."""
    for path in files_under(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
