"""Convert what a person typed, in YAML, on a command line or in Python, to a declared type."""

import csv
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NewType, Union, get_args, get_origin

from shardsmith.core.errors import UsageError

StrPath = str | os.PathLike[str]
ByteCount = NewType("ByteCount", int)

_BYTES = re.compile(r"(.+?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
SWITCH_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
# A member of a list that holds a comma, quoted as in a CSV.
_QUOTED = re.compile(r'(^|,)"([^",]|"")*,([^"]|"")*"(,|$)')
# With one slash, as `Path` leaves it.
_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def without_none(declared: Any) -> Any:
    """``X`` for ``X | None``."""
    if get_origin(declared) in (Union, UnionType):
        return next(member for member in get_args(declared) if member is not NoneType)
    return declared


def coerce(name: str, value: Any, declared: Any) -> Any:
    """``value`` as the ``declared`` type, or a `UsageError` that names the parameter."""
    kind = without_none(declared)
    if value is None and kind is not declared:
        return None
    if get_origin(kind) is tuple:
        return tuple(coerce(name, member, get_args(kind)[0]) for member in _members(value))
    if kind is Path and _URL.match(str(value)):
        raise UsageError(
            f"{name} is {value}, but shardsmith reads and writes only local paths. Fetch a source "
            "with `dvc import-url`, and send shards to a DVC remote with `dvc push`."
        )
    try:
        return _convert(value, kind)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise UsageError(f"{name} is {value!r}, but must be {_expected(kind)}.") from None


def list_text(members: Iterable[object]) -> str:
    """A list as it is typed on a command line, for `coerce` to read."""
    words = [str(each).lower() if isinstance(each, bool) else str(each) for each in members]
    return ",".join('"' + word.replace('"', '""') + '"' if "," in word else word for word in words)


def _convert(value: Any, kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return _choice(get_args(kind), value)
    return _TYPES[get_origin(kind) or kind][0](value)


def _expected(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"one of {', '.join(map(str, get_args(kind)))}"
    return _TYPES[get_origin(kind) or kind][1]


def _members(value: Any) -> list[Any]:
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        is_quoted = text.isprintable() and _QUOTED.search(text)
        return next(csv.reader([text])) if is_quoted else text.split(",")
    return list(value) if isinstance(value, Iterable) else [value]


def _choice(choices: tuple[Any, ...], value: Any) -> Any:
    """The choice that ``value`` spells, in upper or lower case, and with "0" for 0."""
    return choices[list(map(str, choices)).index(str(value).strip().lower())]


def _switch(value: Any) -> bool:
    return SWITCH_WORDS[str(value).strip().lower()]


def _number(value: Any) -> float:
    """Read a number through `float`, which also takes the 1e3 that YAML leaves as text."""
    if isinstance(value, bool) or not math.isfinite(number := float(value)):
        raise ValueError(value)
    return number


def _whole_number(value: Any) -> int:
    """Read a whole number, but never 1.000, which to much of the world is a thousand."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if not _number(value).is_integer() or _THOUSANDS.fullmatch(str(value).strip()):
        raise ValueError(value)
    return int(float(value))


def _byte_count(value: Any) -> int:
    found = _BYTES.fullmatch(_text(value).strip())
    if found is None:
        raise ValueError(value)
    power = " kmgt".index((found[2] or " ").lower())
    count: int = round(float(found[1]) * (1024 if found[3] else 1000) ** power)
    return count


def _text(value: Any) -> str:
    """YAML reads a name such as 2012 as a number."""
    if not isinstance(value, str | numbers.Real):
        raise TypeError(value)
    return str(value)


def _path(value: Any) -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else _text(value)
    if not text or "\0" in text:
        raise ValueError(value)
    return Path(os.path.expanduser(text))  # noqa: PTH111 - leaves "~name" alone if no such user


def _pairs(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(key): member for key, member in value.items()}
    return dict(
        _text(pair).split("=", 1) for pair in ([value] if isinstance(value, str) else value)
    )


# For each type: how to read a value, and the words for a right one.
_TYPES: dict[Any, tuple[Callable[[Any], Any], str]] = {
    bool: (_switch, "true or false"),
    int: (_whole_number, "a whole number, such as 1000"),
    ByteCount: (_byte_count, "a size, such as 1000000, 200MB or 1GiB"),
    float: (_number, "a number, such as 0.5"),
    str: (_text, "text"),
    Path: (_path, "a path"),
    dict: (_pairs, "KEY=VALUE pairs"),
}
