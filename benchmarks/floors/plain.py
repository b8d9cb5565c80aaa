"""Read a folder, then write and sync as many bytes as another holds, on all cores."""

import argparse
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Small enough to stay in the processor's cache, large enough that the calls cost nothing.
BUFFER_BYTES = 2**19
_READ_TASK_BYTES = 2**26
_WRITE_TASK_BYTES = 2**23


def files_under(folder: Path) -> list[Path]:
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in files_under(folder))


def read_all(folder: Path, cores: int) -> None:
    tasks = [
        (path, start)
        for path in files_under(folder)
        for start in range(0, path.stat().st_size, _READ_TASK_BYTES)
    ]
    remaining = iter(tasks)

    def work(_: int) -> None:
        buffer = mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE)  # on a page: copied to faster
        for path, start in remaining:
            with path.open("rb", buffering=0) as file:
                file.seek(start)
                for _ in range(_READ_TASK_BYTES // BUFFER_BYTES):
                    if not file.readinto(buffer):
                        break

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))


def write_all(folder: Path, size: int, cores: int) -> None:
    """In small files and with spare threads, so that the cores and the disk work at once."""
    content = memoryview(os.urandom(BUFFER_BYTES))  # a disk may skip zeros

    def work(start: int) -> None:
        end = min(start + _WRITE_TASK_BYTES, size)
        with (folder / str(start)).open("wb") as file:
            file.writelines(content[: end - at] for at in range(start, end, BUFFER_BYTES))
            file.flush()
            os.fsync(file.fileno())

    folder.mkdir(parents=True)
    with ThreadPoolExecutor(4 * cores) as pool:
        list(pool.map(work, range(0, size, _WRITE_TASK_BYTES)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cores", type=int)
    for flag in ("--read", "--write", "--like"):
        parser.add_argument(flag, type=Path)
    args = parser.parse_args()
    if args.read:
        read_all(args.read, args.cores)
    if args.write:
        write_all(args.write, size_of(args.like), args.cores)


if __name__ == "__main__":
    main()
