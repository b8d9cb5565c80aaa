"""Save one file that a command was asked for, such as a report: all of it, or nothing."""

import os
from pathlib import Path

from shardsmith.core.errors import ShardsmithError


def save_file(path: Path, content: str | bytes) -> None:
    """Write ``path`` and its folders. On failure, what was there stays, and the error names it."""
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")  # file names need not be UTF-8
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise ShardsmithError(
            f"{path}: could not be written ({error.strerror}). Check the folder and its free space."
        ) from None


def _is_stream(path: Path) -> bool:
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
