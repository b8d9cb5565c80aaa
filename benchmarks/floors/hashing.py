"""The plain floor, and what no build can leave out: starting NumPy, and hashing the source.

The hashing runs beside the rest, in processes of its own. Nothing is indexed or checked.
Arguments: CORES SOURCE OUT LIKE
"""

import importlib
import mmap
import os
import sys
from pathlib import Path

import xxhash

from benchmarks.floors.plain import BUFFER_BYTES, files_under, size_of, write_all


def hash_all(paths: list[Path]) -> None:
    buffer = memoryview(mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE))
    for path in paths:
        hasher = xxhash.xxh3_128()
        with path.open("rb", buffering=0) as file:
            while count := file.readinto(buffer):
                hasher.update(buffer[:count])


def main() -> None:
    cores, (source, out, like) = int(sys.argv[1]), map(Path, sys.argv[2:])
    for core in range(cores):
        if not os.fork():
            hash_all(files_under(source)[core::cores])
            os._exit(0)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    importlib.import_module("numpy")
    write_all(out, size_of(like), cores)
    statuses = [os.wait()[1] for _ in range(cores)]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
