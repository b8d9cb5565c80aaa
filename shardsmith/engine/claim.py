"""Hold a site alone, and clear up its scratch folder and those that others abandoned."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from shardsmith.core.errors import ShardsmithError, WorkerLostError
from shardsmith.engine.disk import delete_tree
from shardsmith.engine.locks import acquire
from shardsmith.engine.site import OLD, SCRATCH_SUFFIX, Site
from shardsmith.engine.target import existing_parent

_LOCK = "lock"
_STALE_SECONDS = 7 * 24 * 3600
# The workers of a killed build hold its lock for the moment that they take to die.
_LOCK_SECONDS = 0.5
# After these, the very same command may well succeed.
_INTERRUPTIONS = (KeyboardInterrupt, MemoryError, SystemExit, WorkerLostError)


@contextlib.contextmanager
def claim(site: Site) -> Iterator[None]:
    """Lock a site. Its scratch folder is kept only if some command could resume in it."""
    usual = Site.of(site.target).scratch
    made_from = existing_parent(site.scratch.parent)
    with contextlib.ExitStack() as held:
        # A stage has its scratch elsewhere, so it and a command meet at the command's folder. That
        # is locked itself, since a file that a kill left there could lie in one of DVC's outputs.
        usual_made_from = existing_parent(usual.parent)
        held.callback(os.close, _lock_or_refuse(site, usual, ""))
        if usual != site.scratch:
            held.callback(_remove_empty_folders, usual, usual_made_from)
        # A lock on a folder does not reach other machines, as one on a file does.
        held.callback(os.close, _lock_or_refuse(site, site.scratch, _LOCK))
        with _cleared_up(site, made_from):
            yield


@contextlib.contextmanager
def _cleared_up(site: Site, made_from: Path) -> Iterator[None]:
    keeps_scratch = False
    try:
        site.is_inherited = bool(site.workspaces())
        site.recover()
        _remove_stale(site.scratch.parent)
        yield
    except BaseException as error:
        # A rerun that is refused before it writes, say for a mistyped flag, must cost nothing.
        is_interrupted = isinstance(error, _INTERRUPTIONS) and bool(site.workspaces())
        keeps_scratch = site.is_inherited or is_interrupted
        raise
    finally:
        site.recover()
        if not keeps_scratch:
            _remove(site.scratch)
            _remove_empty_folders(site.scratch.parent, made_from)


def _lock_or_refuse(site: Site, folder: Path, name: str) -> int:
    if (lock := _lock(folder, name, _LOCK_SECONDS)) is None:
        raise ShardsmithError(
            f"{site.target}: another build is writing it. Wait for that one, or stop it."
        )
    return lock


def _lock(folder: Path, name: str, patience: float) -> int | None:
    """The file of this name in ``folder`` or, with no name, the folder."""
    # A holder may delete the folder at any of these steps, and then the lock is no one's.
    for _ in range(10):
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as undo:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(
                folder / name, os.O_RDWR | os.O_CREAT if name else os.O_RDONLY, 0o666
            )
            undo.callback(os.close, descriptor)
            if not acquire(descriptor, patience):
                return None
            if os.path.samestat(os.fstat(descriptor), (folder / name).stat()):
                undo.pop_all()
                return descriptor
    raise ShardsmithError(f"{folder}: cannot be made. Choose another output folder.")


def _remove(scratch: Path) -> None:
    """The lock goes last, so that no other build starts in a folder that is being emptied."""
    with contextlib.suppress(OSError):
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == _LOCK):
            if path.is_dir():
                delete_tree(_set_aside(path))
            else:
                path.unlink()
        scratch.rmdir()


def _set_aside(folder: Path) -> Path:
    """So that work is either whole or gone, whenever its deletion is stopped."""
    try:
        return folder.rename(folder.with_name(f"trash-{os.urandom(8).hex()}"))
    except OSError:  # a full disk may have no room for another name
        return folder


def _remove_stale(parent: Path) -> None:
    """Delete what builds of other datasets here left a week ago or more."""
    for scratch in parent.glob(f".*{SCRATCH_SUFFIX}"):
        with contextlib.suppress(OSError, ShardsmithError):
            is_stale = time.time() - scratch.stat().st_mtime > _STALE_SECONDS
            is_ours = (scratch / _LOCK).exists() and not scratch.is_symlink()
            is_expendable = is_stale and is_ours and not (scratch / OLD).exists()
            if is_expendable and (lock := _lock(scratch, _LOCK, 0)) is not None:
                _remove(scratch)
                os.close(lock)


def _remove_empty_folders(folder: Path, above: Path) -> None:
    with contextlib.suppress(OSError):
        while folder != above:
            folder.rmdir()
            folder = folder.parent
