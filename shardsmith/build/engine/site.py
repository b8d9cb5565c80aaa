"""The hidden scratch folder of one dataset: locking it, resuming in it, publishing from it."""

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shardsmith.build.engine.disk import exchange, sync_folder
from shardsmith.build.engine.receipts import Workspace
from shardsmith.build.engine.target import existing_parent
from shardsmith.core.errors import ShardsmithError, WorkerLostError

SCRATCH_SUFFIX = ".shardsmith"

_STALE_SECONDS = 7 * 24 * 3600
# The workers of a killed build hold its lock for the moment that they take to die.
_LOCK_SECONDS = 0.5


@dataclass(frozen=True)
class Site:
    """``scratch`` is on the file system of ``target``, so that publishing is a rename."""

    target: Path
    scratch: Path

    @classmethod
    def of(cls, target: Path, scratch_parent: Path | None = None) -> "Site":
        target = Path(os.path.realpath(target))
        parent = (scratch_parent or target.parent).absolute()
        return cls(target, parent / f".{target.name}{SCRATCH_SUFFIX}")

    @property
    def unpacked(self) -> Path:
        return self.scratch / "unpacked"

    @property
    def _old(self) -> Path:
        return self.scratch / "old"

    def workspace(self, key: str) -> Workspace:
        """The folders for the work that ``key`` names. Work of any other key is deleted."""
        workspace = Workspace(self.scratch / f"work-{key}")
        for other in self.scratch.glob("work-*"):
            if other != workspace.root:
                shutil.rmtree(other)
        for folder in (workspace.dataset, workspace.segments, workspace.receipts):
            folder.mkdir(parents=True, exist_ok=True)
        return workspace

    def publish(self, dataset: Path) -> None:
        """Put a finished folder at the target. A reader finds the old or the new, never a mix."""
        self.target.parent.mkdir(parents=True, exist_ok=True)
        if not self.target.exists():
            dataset.rename(self.target)
        elif not exchange(dataset, self.target):
            ready = dataset.rename(self.scratch / "ready")
            self.target.rename(self._old)
            ready.rename(self.target)
        sync_folder(self.target.parent)

    def finish_swap(self) -> None:
        """Complete a publication that was stopped between its two renames."""
        ready = self.scratch / "ready"
        if self._old.exists() and ready.exists() and not self.target.exists():
            ready.rename(self.target)
        for leftover in (self._old, ready):
            shutil.rmtree(leftover, ignore_errors=True)


@contextlib.contextmanager
def claim(site: Site) -> Iterator[None]:
    """Hold a site alone. Its scratch folder is kept only if the same command could resume in it."""
    made_from = existing_parent(site.scratch.parent)
    lock = _lock(site.scratch, _LOCK_SECONDS)
    if lock is None:
        raise ShardsmithError(
            f"{site.target}: another build is writing it. Wait for that one, or stop it."
        )
    is_resumable = False
    try:
        site.finish_swap()
        _remove_stale(site.scratch.parent)
        yield
    except (KeyboardInterrupt, MemoryError, SystemExit, WorkerLostError):
        is_resumable = True
        raise
    finally:
        try:
            site.finish_swap()
            if not is_resumable:
                _remove(site.scratch)
                _remove_empty_folders(site.scratch.parent, made_from)
        finally:
            os.close(lock)


def _lock(scratch: Path, patience: float) -> int | None:
    deadline = time.monotonic() + patience
    while True:
        scratch.mkdir(parents=True, exist_ok=True)
        # The holder may delete the folder at any of these steps, and then the lock is no one's.
        with (
            contextlib.suppress(BlockingIOError, FileNotFoundError),
            contextlib.ExitStack() as undo,
        ):
            descriptor = os.open(scratch / "lock", os.O_RDWR | os.O_CREAT, 0o666)
            undo.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), (scratch / "lock").stat()):
                undo.pop_all()
                return descriptor
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.05)


def _remove(scratch: Path) -> None:
    """The lock goes last, so that no other build starts in a folder that is being emptied."""
    for folder in scratch.iterdir():
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        (scratch / "lock").unlink()
        scratch.rmdir()


def _remove_stale(parent: Path) -> None:
    """Delete what builds of other datasets here left a week ago or more."""
    for scratch in parent.glob(f".*{SCRATCH_SUFFIX}"):
        with contextlib.suppress(OSError):
            is_stale = time.time() - scratch.stat().st_mtime > _STALE_SECONDS
            is_ours = (scratch / "lock").exists() and not scratch.is_symlink()
            is_expendable = is_stale and is_ours and not (scratch / "old").exists()
            if is_expendable and (lock := _lock(scratch, 0)) is not None:
                _remove(scratch)
                os.close(lock)


def _remove_empty_folders(folder: Path, above: Path) -> None:
    with contextlib.suppress(OSError):
        while folder != above:
            folder.rmdir()
            folder = folder.parent
