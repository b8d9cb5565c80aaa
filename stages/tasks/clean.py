"""Remove what the build made under data/, and nothing else."""

import contextlib
import shutil
import sys
from pathlib import Path

from shardsmith.cli.console import exit_status_of
from shardsmith.core.errors import UsageError
from shardsmith.core.progress import log
from shardsmith.engine.target import replaceable
from shardsmith.pipelines.registry import PIPELINES
from stages.support import layout
from stages.support.variant import built_folders


def main() -> None:
    layout.require_no_links(layout.SAMPLE, layout.WORK, layout.SHARDS, layout.SCRATCH)
    outputs = built_folders(layout.SHARDS)
    for kept in (folder for folder in outputs if not _is_ours(folder)):
        log.warning("%s: holds files that the build did not make, so it is kept.", kept)
    made = [*filter(_is_ours, outputs), *built_folders(layout.WORK), *built_folders(layout.SCRATCH)]
    for folder in (*made, layout.SAMPLE, layout.CI):
        if folder.exists() and not folder.is_symlink():
            shutil.rmtree(folder)
    for parent in (layout.WORK, layout.SHARDS, layout.SCRATCH):
        for folder in (*(parent / name for name in PIPELINES), parent):
            with contextlib.suppress(OSError):
                folder.rmdir()
    layout.REPORT.unlink(missing_ok=True)
    print("Removed the build's files. DVC's cache is kept, so `make shards` restores them quickly.")


def _is_ours(folder: Path) -> bool:
    """A dataset or, as face and cifar write, a folder of datasets."""
    return _is_dataset(folder) or all(map(_is_dataset, folder.iterdir()))


def _is_dataset(folder: Path) -> bool:
    try:
        replaceable(folder)
    except UsageError:
        return False
    return True


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
