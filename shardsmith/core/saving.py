"""Save a file or a folder that a command was asked for: all of it, or nothing."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from shardsmith.core.errors import ShardsmithError, UsageError, inline
from shardsmith.core.filetypes import is_system_file


def save_file(path: Path, content: str | bytes) -> None:
    """Write ``path`` and its folders. On failure, what was there stays, and the error names it."""
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")  # file names need not be UTF-8
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise ShardsmithError(
            f"{path}: could not be written ({error.strerror}). Check the folder and its free space."
        ) from None


def is_stream(path: Path) -> bool:
    """A pipe or a device. /dev/stdout is one even where the shell has sent it to a file."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".shardsmith-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
