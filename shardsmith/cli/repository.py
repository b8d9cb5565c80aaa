"""What a data repository is made of. The wheel carries these very files, for `shardsmith init`.

The build hook runs this file alone, so it imports nothing of shardsmith.
"""

import os
from collections.abc import Iterator
from pathlib import Path

# The folder beside the installed library that holds all but the library itself.
BUNDLE = "shardsmith_repository"
LIBRARY = "shardsmith"

_FILES = (
    *("Makefile", "dvc.yaml", "dvc.lock", "params.yaml", "pyproject.toml", "hatch_build.py"),
    *("README.md", "LICENSE", "data/README.md"),
    *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
)
_FOLDERS = (
    *("stages", "requirements", "make", "scripts", "reports", ".github"),
    *("docs", "examples", "tests", "benchmarks"),
)


def repository_files(root: Path) -> Iterator[str]:
    """The relative names of those that are below ``root``, the library aside."""
    yield from (name for name in _FILES if (root / name).is_file())
    for folder in _FOLDERS:
        yield from files_in(root, folder)


def files_in(root: Path, folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root / folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        yield from (Path(parent, name).relative_to(root).as_posix() for name in sorted(files))
