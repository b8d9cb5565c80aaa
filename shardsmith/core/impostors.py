"""Going away: import from core.filetypes and storage.files."""

from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.filetypes import HEAD_BYTES
from shardsmith.core.filetypes import wrong_file_type as impostor

__all__ = ["HEAD_BYTES", "impostor", "read_head"]


def read_head(path: Path) -> bytes:
    """The first bytes of a file that must hold data."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if reason := impostor(head):
        raise DataError(f"{path}: {reason}")
    return head
