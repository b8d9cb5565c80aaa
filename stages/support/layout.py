"""Where the build puts things, relative to the repository. dvc.yaml spells the same paths."""

import os
from collections.abc import Iterable
from pathlib import Path

from shardsmith.core.errors import UsageError

PARAMS = Path("params.yaml")
DATA = Path("data")
SAMPLE = DATA / "sample"
WORK = DATA / "work"
SHARDS = DATA / "shards"
SCRATCH = DATA / "scratch"  # outside every DVC out, so that DVC never deletes unfinished work
REPORT = DATA / "report.html"
CI = DATA / "ci"
REPORTS = Path("reports")


def require_no_links(*folders: Path) -> None:
    """DVC refuses an out behind a link only after it has deleted it and run the stage."""
    for path in (path for folder in folders for path in (folder, *folder.parents)):
        if path.is_symlink():
            raise UsageError(
                f"{path}: is a link, and DVC cannot keep outputs behind one. To build on another "
                "disk, put the whole checkout there, or use the shardsmith commands."
            )


def require_outside_outputs(paths: Iterable[Path]) -> None:
    for path in paths:
        real = Path(os.path.realpath(path))
        for owned in (WORK, SHARDS, SCRATCH):
            if real.is_relative_to(owned.resolve()) or owned.resolve().is_relative_to(real):
                raise UsageError(
                    f"{path}: overlaps {owned}, which DVC empties when it rebuilds. "
                    f"Keep sources elsewhere, such as {DATA / 'raw'}."
                )
