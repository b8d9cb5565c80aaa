"""The private cache of hashes and indexes. It is only a shortcut: a damaged entry is a miss."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import DIGEST_LETTERS, digest, file_digest

# Part of each entry's file name, so that releases which share a cache never meet each other's.
_LAYOUT = 2


@dataclass(frozen=True)
class Entry:
    """Some arrays, and some values that JSON can hold."""

    arrays: dict[str, NDArray[Any]]
    facts: dict[str, Any] = field(default_factory=dict)


def cache_folder() -> Path:
    """SHARDSMITH_CACHE, or else the platform's usual place."""
    named = os.environ.get("SHARDSMITH_CACHE") or platformdirs.user_cache_dir("shardsmith")
    folder = os.path.expanduser(named)
    # A container's user may have no home, and then has no cache.
    return Path(os.devnull, "shardsmith") if folder.startswith("~") else Path(folder)


def entry_path(name: str) -> Path:
    return cache_folder() / f"{digest(os.fsencode(f'{_LAYOUT} {name}'))}.entry"


def entry_paths() -> list[Path]:
    """The cache's own files. Its folder is the user's choice, and may hold others."""
    return sorted(cache_folder().glob("[0-9a-f]" * DIGEST_LETTERS + ".entry*"))


def load(name: str, version: str) -> Entry | None:
    """What `store` kept under this name, if it is whole and of this version."""
    path = entry_path(name)
    try:
        with path.open("rb") as file:
            length = file.seek(-DIGEST_LETTERS, os.SEEK_END)
            if file.read() != file_digest(path, 0, length).encode():
                return None
            file.seek(0)
            head = json.loads(file.readline())
            if (head["name"], head["version"]) != (name, version):
                return None
            return Entry({key: np.load(file) for key in head["arrays"]}, head["facts"])
    except (DataError, EOFError, OSError, ValueError):
        return None


def store(name: str, version: str, entry: Entry) -> None:
    """Keep an entry in place of any other version of it, if the cache can be written."""
    head = {"name": name, "version": version, "arrays": list(entry.arrays), "facts": entry.facts}
    path = entry_path(name)
    with contextlib.suppress(DataError, OSError), contextlib.ExitStack() as cleanup:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, draft = tempfile.mkstemp(prefix=path.name, dir=path.parent)
        cleanup.callback(Path(draft).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            file.write(json.dumps(head).encode() + b"\n")
            for array in entry.arrays.values():
                np.save(file, array)
            file.flush()
            file.write(file_digest(Path(draft)).encode())
        Path(draft).replace(path)


def cached(name: str, version: str, make: Callable[[], Entry]) -> Entry:
    if (entry := load(name, version)) is None:
        store(name, version, entry := make())
    return entry
