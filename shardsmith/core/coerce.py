"""Turn what a person typed, in YAML, on a command line or in Python, into a declared type."""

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
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def without_none(declared: Any) -> Any:
    """``X`` for ``X | None``."""
    if get_origin(declared) in (Union, UnionType):
        return next(member for member in get_args(declared) if member is not NoneType)
    return declared


def coerce(name: str, value: Any, declared: Any) -> Any:
    """``value`` as the declared type, or a `UsageError` that names the parameter."""
    kind = without_none(declared)
    if value is None and kind is not declared:
        return None
    if get_origin(kind) is Literal:
        return _choice(name, value, get_args(kind))
    if get_origin(kind) is tuple:
        return tuple(coerce(name, member, get_args(kind)[0]) for member in _members(value))
    convert, expected = _CONVERTERS[get_origin(kind) or kind]
    try:
        return convert(value)
    except (KeyError, OverflowError, RuntimeError, TypeError, ValueError):
        raise UsageError(f"{name} is {value!r}, but must be {expected}.") from None


def _choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    for choice in choices:
        if str(value).strip().lower() == str(choice):
            return choice
    raise UsageError(f"{name} is {value!r}, but must be one of {', '.join(map(str, choices))}.")


def _members(value: Any) -> list[Any]:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).split(",")
    return list(value) if isinstance(value, Iterable) else [value]


def _number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError(value)
    return float(value)


def _whole_number(value: Any) -> int:
    if not _number(value).is_integer():
        raise ValueError(value)
    return int(value) if isinstance(value, numbers.Integral) else int(_number(value))


def _byte_count(value: Any) -> int:
    found = _BYTES.fullmatch(_text(value).strip())
    if found is None:
        raise ValueError(value)
    power = " kmgt".index((found[2] or " ").lower())
    count: int = round(_number(found[1]) * (1024 if found[3] else 1000) ** power)
    return count


def _text(value: Any) -> str:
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


_CONVERTERS: dict[Any, tuple[Callable[[Any], Any], str]] = {
    bool: (lambda value: _TRUTH[str(value).strip().lower()], "true or false"),
    int: (_whole_number, "a whole number"),
    ByteCount: (_byte_count, "a size, such as 1000000, 200MB or 1GiB"),
    float: (_number, "a number, such as 0.5"),
    str: (_text, "text"),
    Path: (_path, "a path"),
    dict: (_pairs, "KEY=VALUE pairs"),
}
