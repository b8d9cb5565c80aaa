"""What operating systems and tools leave among data."""

_NAMES = frozenset({"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found"})
_HIDDEN_NAMES = frozenset({".ds_store", ".directory", ".localized"})


def is_system_litter(name: str) -> bool:
    """Whether nobody would miss this file."""
    return name.startswith("._") or name.lower() in _NAMES or name.lower() in _HIDDEN_NAMES


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is never a class, an image or a shard."""
    return name.startswith(".") or name.lower() in _NAMES
