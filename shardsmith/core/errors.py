"""The faults that shardsmith expects. Each message names the file, the cause and the fix."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence

__all__ = ["DataError", "ShardsmithError", "UsageError"]

LISTED_AT_MOST = 20


class ShardsmithError(Exception):
    """An expected fault: a command prints it without a traceback."""

    exit_status = 1


class DataError(ShardsmithError):
    """The data is missing, damaged, or cannot give what was asked for."""


class WorkerLostError(ShardsmithError):
    """Workers kept dying. What they finished is kept, and the same command resumes."""


class UsageError(ShardsmithError, ValueError):
    """A parameter is wrong whatever the data holds."""

    exit_status = 2


class MissingExtraError(ShardsmithError, ImportError):
    """An optional dependency is not installed."""

    exit_status = 2

    @classmethod
    def of(cls, module: str, extra: str) -> "MissingExtraError":
        return cls(
            f"{module} is not installed. In the shardsmith checkout, run pip install '.[{extra}]'; "
            "without one, give the path of shardsmith's wheel in place of the dot."
        )


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Say where a fault lies. Code that sees only bytes raises a predicate: "is cut short"."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{place}: {error}") from None


def unreadable_file(path: object, error: OSError) -> DataError:
    """The error for a file that the user named, and that the file system would not read."""
    if isinstance(error, IsADirectoryError):
        return DataError(f"{path}: is a folder, but a file is needed. Name the file in it.")
    return DataError(f"{path}: cannot be read ({error.strerror or error}). Check the path.")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that suggests the nearest known word; or nothing."""
    plain = {_plain(each): each for each in known}
    typed = _plain(word)
    likeness = 0.7 if len(typed) > 3 else 0.6  # so that one wrong letter in three passes
    nearest = difflib.get_close_matches(typed, plain, n=1, cutoff=likeness)
    nearest = nearest or [each for each in plain if len(typed) > 2 and each.startswith(typed)]
    return f" Did you mean {plain[nearest[0]]}?" if nearest else ""


def _plain(word: str) -> str:
    """A flag's hyphens would make it look like any other flag."""
    return word.lstrip("-").replace("-", "_").casefold()


def inline(items: Sequence[object], at_most: int = LISTED_AT_MOST) -> str:
    """The first items, separated by commas, and a count of the rest."""
    shown = ", ".join(str(item) for item in items[:at_most])
    return f"{shown} and {len(items) - at_most:,} more" if len(items) > at_most else shown


def bullets(items: Sequence[object]) -> str:
    """The first items, one to a line, and a count of the rest."""
    lines = [f"\n  - {item}" for item in items[:LISTED_AT_MOST]]
    if len(items) > LISTED_AT_MOST:
        lines.append(f"\n  and {len(items) - LISTED_AT_MOST:,} more")
    return "".join(lines)
