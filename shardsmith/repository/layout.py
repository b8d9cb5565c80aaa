"""Where things lie, relative to the folder of dvc.yaml, which spells the same paths."""

from pathlib import Path

from shardsmith.core.errors import UsageError

PARAMS = Path("params.yaml")
VERSIONS = Path("stages/versions.yaml")
INPUTS = Path("inputs/dvc.yaml")
REPORTS = Path("reports")

DATA = Path("data")
SAMPLE = DATA / "sample"
WORK = DATA / "work"
SHARDS = DATA / "shards"
SCRATCH = DATA / "scratch"  # outside every DVC out, so that unfinished work is never cached
REPORT = DATA / "report.html"
CI = DATA / "ci"
SUMMARY = CI / "summary.md"

DECLARED = WORK / "declared.txt"
VALIDATED = WORK / "validated"

# The stage that all of shardsmith's others lead to.
LAST_STAGE = "report"


def dvc_root() -> Path:
    """The root of the DVC repository, which is above dvc.yaml if that lies in a larger project."""
    here = Path.cwd()
    return next((each for each in (here, *here.parents) if (each / ".dvc").is_dir()), here)


def require_no_links(*folders: Path) -> None:
    """DVC refuses an out behind a link only after it has run the stage."""
    for path in (path for folder in folders for path in (folder, *folder.parents)):
        if path.is_symlink():
            raise UsageError(
                f"{path}: is a link, and DVC cannot keep outputs behind one. To build on another "
                "disk, put the whole repository there, or use the shardsmith commands."
            )
