"""The hidden scratch folder of one dataset: resuming in it, and publishing from it."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import file_digest
from shardsmith.engine.disk import delete_tree, exchange, sync_folder
from shardsmith.engine.receipts import Workspace
from shardsmith.engine.target import files_below
from shardsmith.sidecars.manifest import MANIFEST

SCRATCH_SUFFIX = ".shardsmith"
# Where the earlier dataset is between the two renames of a swap.
OLD = "old"

# Holds the digest of the manifest, from the moment that a workspace's dataset may leave it.
_LEAVING = "leaving"


@dataclass
class Site:
    """``scratch`` is on the file system of ``target``, so that publishing is a rename."""

    target: Path
    scratch: Path
    # Whether scratch still holds what an earlier run left, and nothing of this one.
    is_inherited: bool = False

    @classmethod
    def of(cls, target: Path, scratch_parent: Path | None = None) -> "Site":
        target = Path(os.path.realpath(target))
        parent = (scratch_parent or target.parent).absolute()
        return cls(target, parent / f".{target.name}{SCRATCH_SUFFIX}")

    @property
    def unpacked(self) -> Path:
        return self.scratch / "unpacked"

    def workspaces(self) -> list[Path]:
        return sorted(self.scratch.glob("work-*"))

    def has_workspace(self, key: str) -> bool:
        return self._root_of(key).exists()

    def _root_of(self, key: str) -> Path:
        return self.scratch / f"work-{key}"

    def token(self) -> Path:
        """A new file that no other disk has, by which workers prove that they share this one."""
        path = self.scratch / "token"
        path.write_bytes(os.urandom(16))
        return path

    def workspace(self, key: str) -> Workspace:
        """The folders for the work that ``key`` names. Work of any other key is deleted."""
        self.is_inherited = False
        workspace = Workspace(self._root_of(key))
        for other in self.workspaces():
            if other != workspace.root:
                delete_tree(other)
        if _was_published(workspace):
            self._link_back(workspace)
        (workspace.root / _LEAVING).unlink(missing_ok=True)
        for folder in (workspace.dataset, workspace.segments, workspace.receipts):
            folder.mkdir(parents=True, exist_ok=True)
        return workspace

    def publish(self, workspace: Workspace) -> None:
        """Put a finished folder at the target. A reader finds the old or the new, never a mix."""
        (workspace.root / _LEAVING).write_bytes(_manifest_digest(workspace))
        self.target.parent.mkdir(parents=True, exist_ok=True)
        if not self.target.exists():
            workspace.dataset.rename(self.target)
        elif not exchange(workspace.dataset, self.target):
            self.target.rename(self.scratch / OLD)
            workspace.dataset.rename(self.target)
        sync_folder(self.target.parent)

    def recover(self) -> None:
        """Undo a swap that was stopped between its two renames, or clear up after a whole one.

        The new dataset is then still in its workspace, where a rerun checks and publishes it.
        """
        old = self.scratch / OLD
        if not old.exists():
            return
        if self.target.exists() and any(self.target.iterdir()):
            trash = self.scratch / "trash"  # so that a half-deleted dataset is never put back
            delete_tree(trash)
            delete_tree(old.rename(trash))
        else:
            self.target.parent.mkdir(parents=True, exist_ok=True)
            old.rename(self.target)

    def _link_back(self, workspace: Workspace) -> None:
        """Let the receipts find the files that a run published just before it was stopped."""
        delete_tree(workspace.dataset)
        with contextlib.suppress(OSError):  # without hard links, they are written again
            for name in files_below(self.target):
                (workspace.dataset / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(self.target / name, workspace.dataset / name)


def _was_published(workspace: Workspace) -> bool:
    leaving = workspace.root / _LEAVING
    return leaving.exists() and leaving.read_bytes() != _manifest_digest(workspace)


def _manifest_digest(workspace: Workspace) -> bytes:
    try:
        return file_digest(workspace.dataset / MANIFEST).encode()
    except DataError:
        return b"none"
