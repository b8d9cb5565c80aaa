"""Which folders may be written, and which are someone's data."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.core.errors import DataError, ShardsmithError, UsageError, inline
from shardsmith.core.litter import is_system_litter
from shardsmith.core.progress import human_bytes
from shardsmith.formats.manifest import MANIFEST, Manifest, read_manifest

_ELSEWHERE = "Choose another output folder."


def require_apart(target: Path, inputs: Sequence[Path]) -> None:
    """Refuse a target that is, holds or lies in something that the build reads."""
    for path in inputs:
        real = Path(os.path.realpath(path))
        if real == target:
            raise UsageError(f"{target}: is the source itself. {_ELSEWHERE}")
        if target.is_relative_to(real):
            raise UsageError(f"{target}: is inside the source {path}. {_ELSEWHERE}")
        if real.is_relative_to(target) or Path(os.path.abspath(path)).is_relative_to(target):  # noqa: PTH100
            raise UsageError(f"{target}: holds the input {path}. {_ELSEWHERE}")
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise UsageError(
            f"{target}: is a mount point or the current folder, which cannot be swapped for the "
            f"finished dataset. Name a folder inside it, such as {target / 'shards'}."
        )


def replaceable(target: Path) -> Manifest | None:
    """The manifest of the dataset at ``target``; None if nothing is there. Refuses all else."""
    if not (nearest := existing_parent(target)).is_dir():
        raise UsageError(f"{nearest}: is a file, not a folder. {_ELSEWHERE}")
    present = set(files_below(target))
    if not present:
        return None
    try:
        manifest = read_manifest(target) if MANIFEST in present else None
    except DataError as error:
        raise UsageError(f"{error} Its folder is left as it is. {_ELSEWHERE}") from None
    ours = {MANIFEST, *(file.path for file in manifest.files)} if manifest else set()
    if foreign := sorted(present - ours):
        raise UsageError(
            f"{target}: holds files that shardsmith did not write ({inline(foreign, 5)}). "
            "Move them, or choose another output folder."
        )
    return manifest


def files_below(folder: Path) -> Iterator[str]:
    """The relative name of all but folders and system litter. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_system_litter(name)]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        prefix = parent[len(str(folder)) + 1 :]
        for name in (*files, *links):
            if not is_system_litter(name):
                yield f"{prefix}/{name}" if prefix else name


def existing_parent(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(existing_parent(path)).free


def require_room(target: Path, scratch: Path, needed: int) -> None:
    """Work that an earlier run left in ``scratch`` counts as room."""
    free = free_bytes(scratch)
    if needed > free and needed > free + _bytes_below(scratch):
        raise ShardsmithError(
            f"{target}: building needs about {human_bytes(needed)}, but only {human_bytes(free)} "
            "is free. Free some space, or write to another disk."
        )


def _bytes_below(folder: Path) -> int:
    statuses = [(folder / name).lstat() for name in files_below(folder)]
    return sum({status.st_ino: 512 * status.st_blocks for status in statuses}.values())
