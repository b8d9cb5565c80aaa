"""Which folders and files may be written, and which are someone's data."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.core.errors import DataError, ShardsmithError, UsageError, inline
from shardsmith.core.filetypes import is_system_file
from shardsmith.core.hashing import file_digest
from shardsmith.core.progress import human_bytes
from shardsmith.core.saving import is_stream
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE, Manifest, read_manifest
from shardsmith.sidecars.pin import PIN_MARK
from shardsmith.storage.files import read_bytes

_ELSEWHERE = "Choose another output folder."
# Enough to refuse with, without walking all of a home folder.
_OTHERS_AT_MOST = 1000


def require_apart(target: Path, inputs: Sequence[Path]) -> None:
    """Refuse a target that is, holds or lies in something that the build reads."""
    for path in inputs:
        real = Path(os.path.realpath(path))
        as_named = Path(os.path.realpath(path.parent), path.name)  # perhaps a link to elsewhere
        if _is_same(real, target):
            raise UsageError(f"{target}: is the source itself. {_ELSEWHERE}")
        if _is_below(target, real):
            raise UsageError(f"{target}: is inside the source {path}. {_ELSEWHERE}")
        if _is_below(real, target) or (path.is_symlink() and _is_below(as_named, target)):
            raise UsageError(f"{target}: holds the input {path}. {_ELSEWHERE}")
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise UsageError(
            f"{target}: is a mount point or the current folder, which cannot be swapped for the "
            f"finished dataset. Name a folder inside it, such as {target / 'shards'}."
        )


def require_own_file(path: Path, noun: str, mark: bytes) -> None:
    """Refuse to save a result into a dataset, or over a file of another kind.

    A file is a ``noun`` if it has ``mark`` near its start. With no mark, any but a pin will do.
    """
    if path.is_dir():
        raise UsageError(f"{path}: is a folder. Name a file.")
    if is_stream(path):
        return
    for folder in path.resolve().parents:
        if (folder / MANIFEST).exists() and (folder / PROVENANCE).exists():
            raise UsageError(f"{path}: would be a stray file in {folder}. Name one outside it.")
    head = read_bytes(path, 0, 256) if path.is_file() else b""
    if PIN_MARK in head and mark != PIN_MARK:
        raise UsageError(f"{path}: is a pin file, which would be lost. Name another file.")
    if head.strip() and mark not in head:
        raise UsageError(f"{path}: exists, and is no {noun}. Name another file.")


def _is_same(one: Path, other: Path) -> bool:
    """Names alone would miss a bind mount, or another spelling on a disk that ignores case."""
    try:
        return one.samefile(other)
    except OSError:
        return one == other


def _is_below(inner: Path, outer: Path) -> bool:
    return any(_is_same(parent, outer) for parent in inner.parents)


def replaceable(target: Path) -> Manifest | None:
    """The manifest of the dataset at ``target``; None if nothing is there. Refuses all else."""
    if not (nearest := existing_parent(target)).is_dir():
        raise UsageError(f"{nearest}: is a file, not a folder. {_ELSEWHERE}")
    if nearest != target:
        return None
    try:
        manifest = read_manifest(target) if (target / MANIFEST).is_file() else None
    except DataError as error:
        raise UsageError(f"{error} Its folder is left as it is. {_ELSEWHERE}") from None
    ours = set(_own_names(manifest) if manifest else ())
    others = (name for name in _leaves(target) if name not in ours)
    if external := sorted(itertools.islice(others, _OTHERS_AT_MOST)):
        is_whole = len(external) < _OTHERS_AT_MOST
        names = inline(external, 5) if is_whole else f"{', '.join(external[:5])} and many more"
        raise UsageError(  # most often, it is the source and the arguments are swapped
            f"{target}: is the output folder, but holds files that shardsmith did not write "
            f"({names}). Choose another, or move them."
        )
    # A dataset card is meant for people, so one that differs holds someone's words, not damage.
    for file in manifest.files if manifest else ():
        is_card = file.path == "README.md" and (target / file.path).is_file()
        if is_card and file_digest(target / file.path) != file.xxh3_128:
            raise UsageError(
                f"{target / file.path}: was edited, and a new dataset would replace it. "
                "Move it, or choose another output folder."
            )
    return manifest


def _own_names(manifest: Manifest) -> Iterator[str]:
    """The names that a dataset may hold: its files, and their folders even if those are empty."""
    yield MANIFEST
    previous = ""
    for file in manifest.files:
        yield file.path
        if (folder := file.path.rpartition("/")[0]) != previous:
            yield f"{(previous := folder)}/"


def files_below(folder: Path) -> Iterator[str]:
    """The relative name of all but folders and system files. Links are not followed."""
    return (name for name in (_leaves(folder) if folder.is_dir() else ()) if name[-1] != "/")


def _leaves(folder: Path | str, prefix: str = "") -> Iterator[str]:
    """The relative names of files, links and empty folders (these end in /), but system files."""
    is_empty = True
    with os.scandir(folder) as listing:
        for entry in (entry for entry in listing if not is_system_file(entry.name)):
            is_empty = False
            if entry.is_dir(follow_symlinks=False):
                yield from _leaves(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name
    if prefix and is_empty:
        yield prefix


def require_writable(target: Path, staging: Path) -> None:
    """Refuse now what the last rename of a long build would."""
    for folder in dict.fromkeys(map(existing_parent, (target, target.parent, staging))):
        if not os.access(folder, os.W_OK | os.X_OK):
            raise ShardsmithError(
                f"{target}: cannot be written, because {folder} is read-only. "
                "Allow writing there, or choose another output folder."
            )
    if existing_parent(target.parent).stat().st_dev != existing_parent(staging).stat().st_dev:
        raise UsageError(
            f"{target}: is on another file system than its staging directory {staging}, "
            "so it could not be published by renaming. Put both on one."
        )


def existing_parent(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(existing_parent(path)).free


def require_room(target: Path, stagings: Sequence[Path], needed: int) -> None:
    """Work that an earlier run left in ``stagings`` counts as room."""
    free = free_bytes(stagings[0])
    if needed > free and needed > free + sum(map(_bytes_below, stagings)):
        raise ShardsmithError(
            f"{target}: building needs about {human_bytes(needed)}, but only {human_bytes(free)} "
            "is free. Free some space, or write to another disk."
        )


def _bytes_below(folder: Path) -> int:
    statuses = ((folder / name).lstat() for name in files_below(folder))
    return sum(512 * status.st_blocks for status in statuses)
