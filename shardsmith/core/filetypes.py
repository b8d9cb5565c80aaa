"""Tell data from what lies among it: files to ignore, and files that only stand in for data."""

import re

HEAD_BYTES = 512

_SYSTEM_NAMES = frozenset(
    {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found"}
)
_HIDDEN_SYSTEM_NAMES = frozenset({".ds_store", ".directory", ".localized"})
# Notes, annotations, checksums and scripts, and what editors and downloads leave behind.
_SIDECAR = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|authors|changelog|makefile|\w*sums?)(\..*)?"
    r"|.*\.(txt|md|rst|pdf|html?|rtf|docx?|bib|log|[ct]sv|xlsx?|ods|jsonl?|xml|ya?ml|toml|ini|cfg"
    r"|lst|list|mat|np[yz]|pkl|pts|cat|xmp|aae|md5|sha\d*|dvc|py|ipynb|sh|m|db|cache|lnk|url|bak)"
    r"|.*(~|zone\.identifier)|icon\r",
    re.IGNORECASE | re.DOTALL,
)
# What `map` and `train_test_split` leave in the folder that `load_from_disk` opened.
_DATASETS_CACHE = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")
_ARCHIVE_SIGNS = (b"PK\x03\x04", b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\xfd7zXZ\0")


def is_system_file(name: str) -> bool:
    """Whether an operating system or a reader's cache left this, so that nobody would miss it."""
    lower = name.lower()
    if name.startswith("cache-"):
        return _DATASETS_CACHE.fullmatch(name) is not None
    return name.startswith("._") or lower in _SYSTEM_NAMES or lower in _HIDDEN_SYSTEM_NAMES


def is_ignored(name: str) -> bool:
    """Whether a file or folder of this name is never a class, an image or a shard."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_sidecar(name: str) -> bool:
    """Whether a file of this name may lie among images without being a sample itself."""
    return _SIDECAR.fullmatch(name) is not None


def wrong_file_type(head: bytes) -> str | None:
    """What a file that begins with ``head`` really is, and what to do; None if it may be data."""
    text = head[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "is empty. Copy or download it again."
    if text.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the data. Run `git lfs pull`."
    if text.startswith((b"<!doctype html", b"<html")):
        return "is an HTML page, probably from a failed download. Download it again."
    first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    if head.startswith(_ARCHIVE_SIGNS) and not first_member.endswith(b".npy"):  # .npz is data
        return "is an archive. Unpack it first."
    return None
