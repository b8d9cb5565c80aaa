"""What runs on a Dask worker: proof that it is fit for this build, then a task."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_version, file_digest
from shardsmith.core.worker import answer_to

# In place of an answer, from a worker that has other code or files.
UNFIT = b"unfit"

_COMPARED_BYTES = 2**16


@dataclass(frozen=True)
class Call:
    """Unpickling this makes the call.

    So Dask is only ever given `pickle.loads` and bytes: its scheduler needs no shardsmith, and a
    worker without one raises an ImportError that can be explained.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


@dataclass(frozen=True)
class View:
    """The code that a build runs, and what it sees at its paths."""

    code: str
    looks: tuple[tuple[Path, str | None], ...]
    # Tells builds apart, so that a worker looks afresh for each.
    nonce: bytes

    @classmethod
    def of(cls, paths: list[Path]) -> "View":
        return cls(code_version(), tuple((path, _look(path)) for path in paths), os.urandom(16))


@functools.lru_cache(maxsize=16)
def differences(view: View) -> tuple[str, ...]:
    """How this process falls short of ``view``, in predicates."""
    if code_version() != view.code:
        return (f"runs other code: {code_version()}, not {view.code}",)
    return tuple(
        f"cannot see {path}" if own is None else f"sees something else at {path}"
        for path, expected in view.looks
        if (own := _look(path)) != expected
    )


def answer_if_fit(view: View, request: bytes) -> bytes:
    """A worker that joined late has not been checked yet."""
    return UNFIT if differences(view) else answer_to(request)


def _look(path: Path) -> str | None:
    """What every machine that shares this file or folder agrees on. Device numbers differ."""
    try:
        head = file_digest(path, 0, _COMPARED_BYTES) if path.is_file() else None
        status = path.stat()
    except (DataError, OSError):
        return None
    return f"{status.st_ino} {head and status.st_size} {head}"
