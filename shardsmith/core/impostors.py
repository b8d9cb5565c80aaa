"""Name the files that turn up in place of data."""

from pathlib import Path

from shardsmith.core.errors import DataError

HEAD_BYTES = 512
_ARCHIVE_SIGNS = (b"PK\x03\x04", b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\xfd7zXZ\0")


def impostor(head: bytes) -> str | None:
    """What a file that begins so really is, and what to do; None if it may be data."""
    text = head[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "is empty. Copy or download it again."
    if text.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the data. Run `git lfs pull`."
    if text.startswith((b"<!doctype html", b"<html")):
        return "is an HTML page, probably from a failed download. Download it again."
    if head.startswith(_ARCHIVE_SIGNS):
        return "is an archive. Unpack it first."
    return None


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
