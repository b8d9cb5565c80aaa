"""The staging directory, in which a dataset is built under a lock until it is published."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import DataError, ShardsmithError, WorkerLostError
from shardsmith.core.hashing import file_digest
from shardsmith.engine.disk import delete_tree, exchange, lock, sync_folder
from shardsmith.engine.target import existing_parent
from shardsmith.sidecars.manifest import MANIFEST

_SUFFIX = ".shardsmith"
_LOCK = "lock"
# Where the earlier dataset is between the two renames of a swap.
_OLD = "old"
# Holds the digest of the manifest, from the moment that a workspace's dataset may leave it.
_LEAVING = "leaving"
_STALE_SECONDS = 7 * 24 * 3600
# The workers of a killed build hold its lock for the moment that they take to die.
_LOCK_SECONDS = 0.5


class UnmovableTargetError(ShardsmithError):
    """The new dataset is whole, but the old one cannot be moved out of its way."""


# After these, the very same command may well succeed, so finished work is kept.
_INTERRUPTIONS = (KeyboardInterrupt, MemoryError, SystemExit, UnmovableTargetError, WorkerLostError)


@dataclass(frozen=True)
class Workspace:
    """The folders of one job's work: the dataset as it grows, and its checkpoints."""

    root: Path

    @property
    def dataset(self) -> Path:
        return self.root / "dataset"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"


class Staging:
    """The hidden folder of the dataset at ``target``: beside it, or else in ``parent``.

    Both must be on one file system, so that publishing is a rename.
    """

    def __init__(self, target: Path, parent: Path | None = None) -> None:
        self.target = Path(os.path.realpath(target))
        self.folder = (parent or self.target.parent).absolute() / f".{self.target.name}{_SUFFIX}"
        # Whether the folder still holds what an earlier run left, and nothing of this one.
        self._is_inherited = False

    @property
    def unpacked(self) -> Path:
        """Where a source that cannot seek is unpacked."""
        return self.folder / "unpacked"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other builds of the target out. The folder stays only if a rerun could resume."""
        usual = Staging(self.target).folder
        made_from, usual_made_from = (existing_parent(each.parent) for each in (self.folder, usual))
        with contextlib.ExitStack() as held:
            # A DVC stage stages elsewhere, so it and a command meet at the command's folder. That
            # is locked itself, since a file that a kill left there could lie in one of DVC's outs.
            held.callback(os.close, self._lock_or_refuse(usual, ""))
            if usual != self.folder:
                held.callback(_remove_empty_folders, usual, usual_made_from)
            # A lock on a folder does not reach other machines, as one on a file does.
            held.callback(os.close, self._lock_or_refuse(self.folder, _LOCK))
            keeps_work = False
            try:
                self._is_inherited = bool(self._workspaces())
                self._recover()
                _remove_stale(self.folder.parent)
                yield
            except BaseException as error:
                # A rerun that is refused before it writes, say for a mistyped flag, costs nothing.
                is_interrupted = isinstance(error, _INTERRUPTIONS) and bool(self._workspaces())
                keeps_work = self._is_inherited or is_interrupted
                raise
            finally:
                self._recover()
                if not keeps_work:
                    _remove(self.folder)
                    _remove_empty_folders(self.folder.parent, made_from)

    def token(self) -> Path:
        """Write a file that no other disk has, by which workers prove that they share this one."""
        path = self.folder / "token"
        path.write_bytes(os.urandom(16))
        return path

    def workspace(self, key: str) -> Workspace:
        """Return the folders for the work that ``key`` names, and delete all other work."""
        self._is_inherited = False
        workspace = Workspace(self.folder / f"work-{key}")
        for root in self._workspaces():
            if root != workspace.root or _was_published(workspace):
                delete_tree(_set_aside(root))
        for folder in (workspace.dataset, workspace.checkpoints):
            folder.mkdir(parents=True, exist_ok=True)
        (workspace.root / _LEAVING).unlink(missing_ok=True)
        return workspace

    def publish(self, workspace: Workspace) -> None:
        """Put a finished dataset at the target. A reader finds the old or the new, never a mix."""
        (workspace.root / _LEAVING).write_bytes(_manifest_digest(workspace))
        self.target.parent.mkdir(parents=True, exist_ok=True)
        if not self.target.exists():
            workspace.dataset.rename(self.target)
        elif not exchange(workspace.dataset, self.target):
            self._move_old_away()
            workspace.dataset.rename(self.target)
        sync_folder(self.target.parent)

    def _move_old_away(self) -> None:
        try:
            self.target.rename(self.folder / _OLD)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            raise UnmovableTargetError(
                f"{self.target}: cannot be renamed, as happens to a folder in a lower layer of a "
                "container image (overlayfs). Delete it and run this again: finished work is kept."
            ) from None

    def _recover(self) -> None:
        """Undo a swap that was stopped between its two renames, or clear up after a whole one.

        The new dataset is then still in its workspace, where a rerun checks and publishes it.
        """
        old = self.folder / _OLD
        if not old.exists():
            return
        if self.target.exists() and any(self.target.iterdir()):
            delete_tree(_set_aside(old))
        else:
            self.target.parent.mkdir(parents=True, exist_ok=True)
            old.rename(self.target)

    def _workspaces(self) -> list[Path]:
        return sorted(self.folder.glob("work-*"))

    def _lock_or_refuse(self, folder: Path, name: str) -> int:
        if (descriptor := _lock(folder, name, _LOCK_SECONDS)) is None:
            raise ShardsmithError(
                f"{self.target}: another build is writing it. Wait for that one, or stop it."
            )
        return descriptor


def _was_published(workspace: Workspace) -> bool:
    """Whether the workspace's dataset has left it, perhaps in exchange for the old one."""
    leaving = workspace.root / _LEAVING
    return leaving.exists() and leaving.read_bytes() != _manifest_digest(workspace)


def _manifest_digest(workspace: Workspace) -> bytes:
    try:
        return file_digest(workspace.dataset / MANIFEST).encode()
    except DataError:
        return b"none"


def _lock(folder: Path, name: str, patience: float) -> int | None:
    """Lock the file of this name in ``folder`` or, with no name, the folder. None if it is held."""
    # A holder may delete the folder at any of these steps, and then the lock is no one's.
    for _ in range(10):
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as undo:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(
                folder / name, os.O_RDWR | os.O_CREAT if name else os.O_RDONLY, 0o666
            )
            undo.callback(os.close, descriptor)
            if not lock(descriptor, patience):
                return None
            if os.path.samestat(os.fstat(descriptor), (folder / name).stat()):
                undo.pop_all()
                return descriptor
    raise ShardsmithError(f"{folder}: cannot be made. Choose another output folder.")


def _remove(staging: Path) -> None:
    """Delete the lock last, so that no other build starts in a folder that is being emptied."""
    with contextlib.suppress(OSError):
        for path in sorted(staging.iterdir(), key=lambda path: path.name == _LOCK):
            if path.is_dir():
                delete_tree(_set_aside(path))
            else:
                path.unlink()
        staging.rmdir()


def _set_aside(folder: Path) -> Path:
    """Rename a folder before it is deleted, so that it is whole or gone whenever that stops."""
    try:
        return folder.rename(folder.with_name(f"trash-{os.urandom(8).hex()}"))
    except OSError:  # a full disk may have no room for another name
        return folder


def _remove_stale(parent: Path) -> None:
    """Delete what builds of other datasets here left a week ago or more."""
    for staging in parent.glob(f".*{_SUFFIX}"):
        with contextlib.suppress(OSError, ShardsmithError):
            is_stale = time.time() - staging.stat().st_mtime > _STALE_SECONDS
            is_ours = (staging / _LOCK).exists() and not staging.is_symlink()
            is_expendable = is_stale and is_ours and not (staging / _OLD).exists()
            if is_expendable and (descriptor := _lock(staging, _LOCK, 0)) is not None:
                _remove(staging)
                os.close(descriptor)


def _remove_empty_folders(folder: Path, above: Path) -> None:
    with contextlib.suppress(OSError):
        while folder != above:
            folder.rmdir()
            folder = folder.parent
