"""What runs in a worker: a request comes in, and an answer goes back.

A Dask worker first proves that it has the same code and files as the build.
"""

import contextvars
import functools
import os
import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.errors import DataError, ShardsmithError
from shardsmith.core.hashing import code_version, file_digest
from shardsmith.core.progress import Advance

# Where the running task reports its progress, if anywhere.
ticker: contextvars.ContextVar[Advance | None] = contextvars.ContextVar("ticker", default=None)

# In place of an answer, from a worker that has other code or files.
UNFIT = b"unfit"

_COMPARED_BYTES = 2**16


def request_for(function: Callable[[Any], Any], task: Any) -> bytes:
    return pickle.dumps((function, task), pickle.HIGHEST_PROTOCOL)


def answer_to(request: bytes) -> bytes:
    """Run a task. The answer holds its result, or the error that `result_in` is to raise."""
    try:
        function, task = pickle.loads(request)
        del request  # it may be large
        return pickle.dumps((function(task), None), pickle.HIGHEST_PROTOCOL)
    except (ShardsmithError, OSError, MemoryError) as error:
        return pickle.dumps((None, error))
    except Exception:
        return pickle.dumps((None, RuntimeError(f"in a worker:\n{traceback.format_exc()}")))


def result_in(answer: bytes) -> Any:
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result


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
        return cls(_code(), tuple((path, _look(path)) for path in paths), os.urandom(16))


@functools.lru_cache(maxsize=16)
def differences(view: View) -> tuple[str, ...]:
    """How this process falls short of ``view``, in predicates."""
    if _code() != view.code:
        return (f"runs other code: {_code()}, not {view.code}",)
    return tuple(
        f"cannot see {path}" if own is None else f"sees something else at {path}"
        for path, expected in view.looks
        if (own := _look(path)) != expected
    )


def answer_if_fit(view: View, request: bytes) -> bytes:
    """A worker that joined late has not been checked yet."""
    return UNFIT if differences(view) else answer_to(request)


def _code() -> str:
    from importlib.metadata import version  # far quicker than importing pyarrow

    return f"{code_version()} and pyarrow {version('pyarrow')}"


def _look(path: Path) -> str | None:
    """What every machine that shares this file or folder agrees on. Device numbers differ."""
    try:
        head = file_digest(path, 0, _COMPARED_BYTES) if path.is_file() else None
        status = path.stat()
    except (DataError, OSError):
        return None
    return f"{status.st_ino} {head and status.st_size} {head}"
