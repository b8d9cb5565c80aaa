"""The files of this checkout that a new data repository gets too. The wheel carries them.

The build hook runs this module alone, so it imports nothing of shardsmith.
"""

from pathlib import Path

# The folder, beside the installed library, that holds them.
BUNDLE = "shardsmith_repository"

_PATTERNS = (
    *("Makefile", "dvc.yaml", "params.yaml", "inputs/dvc.yaml", "data/README.md"),
    *("stages/*.py", "stages/versions.yaml", "requirements/build.txt", "requirements/pillow.txt"),
    *(".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore", ".github/workflows/data.yml"),
)


def template_names(root: Path) -> list[str]:
    """Their names, relative to ``root``."""
    paths = (path for pattern in _PATTERNS for path in root.glob(pattern))
    return sorted(path.relative_to(root).as_posix() for path in paths)


def template_root() -> Path:
    """The bundle if shardsmith was installed from a wheel, and otherwise the checkout."""
    home = Path(__file__).parents[2]
    return home / BUNDLE if (home / BUNDLE).is_dir() else home
