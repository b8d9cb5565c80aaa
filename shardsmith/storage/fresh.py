"""Fill a new or empty folder, leaving nothing behind on failure."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from shardsmith.core.errors import UsageError, inline
from shardsmith.core.filetypes import is_system_file


@contextlib.contextmanager
def fresh_folder(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder, whose content then becomes that of ``folder``. It may hold .git."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file. Name a folder that is new or empty.")
    folder.mkdir(parents=True, exist_ok=True)
    names = sorted(path.name for path in folder.iterdir())
    if held := [name for name in names if name != ".git" and not is_system_file(name)]:
        raise UsageError(f"{folder}: holds {inline(held, 5)}. Name a folder that is new or empty.")
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
        yield Path(draft)
        for path in sorted(Path(draft).iterdir()):
            path.rename(folder / path.name)
