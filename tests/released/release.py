"""Build cases with the released code, which git still holds."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.released.cases import Builds

COMMIT = "5e68a2e"
REPOSITORY = Path(__file__).parents[2]


class NoReleaseError(Exception):
    """git, or the released commit, is absent."""


def extract_release(folder):
    """Put the released ``shardsmith`` package into ``folder``."""
    command = ["git", "archive", "--format=zip", COMMIT, "shardsmith"]
    try:
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    except FileNotFoundError:
        raise NoReleaseError("git is not installed, so the released code is out of reach") from None
    if done.returncode:
        raise NoReleaseError(
            f"git cannot give the released commit {COMMIT} ({done.stderr.decode().strip()}). "
            "Use a clone with its whole history."
        )
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)
    return folder


def build_with(release, builds, names):
    """One process builds them all. It needs the release's dependencies in this environment."""
    command = [sys.executable, "-m", "tests.released.release", builds.sources, builds.root, *names]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (release, REPOSITORY)))}
    done = subprocess.run(command, cwd=release, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the released code failed:\n{done.stderr}")


def _main(sources, root, *names):
    import shardsmith

    if not Path(shardsmith.__file__).resolve().is_relative_to(Path.cwd()):
        sys.exit(f"{shardsmith.__file__} was imported, which is not the released code.")
    builds = Builds(Path(sources), Path(root))
    for name in names:
        builds.output(name)


if __name__ == "__main__":
    _main(*sys.argv[1:])
