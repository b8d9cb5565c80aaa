"""Read JSON into dataclasses. A fault is a `DataError` that leaves the file's name to the caller.

`json` parses and pydantic checks: pydantic's own parser refuses the escapes that stand for a file
name that is not UTF-8. pydantic is slow to import, so that waits until a file is read.
"""

import functools
import json
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from shardsmith.core.errors import DataError

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")


class Constraints:
    """Limits for `Annotated`, in the keywords of pydantic's `Field`, without importing it."""

    def __init__(self, **constraints: Any) -> None:
        self._constraints = constraints

    def __get_pydantic_core_schema__(self, kind: Any, schema_of: Any) -> Any:
        return {**schema_of(kind), **self._constraints}


# Strict, so that "9", 9.0 and true are refused.
StrictInt = Annotated[int, Constraints(strict=True)]
Count = Annotated[int, Constraints(strict=True, ge=0, lt=2**63)]

# Where pydantic's own message would name a Python class.
_IN_JSON_TERMS = {
    "dataclass_type": "should be an object",
    "is_instance_of": "should be a list",
    "sequence_str": "should be a list",
}


def parse_json(text: bytes, fix: str) -> Any:
    """Parse JSON, or raise `DataError` with ``fix`` as the message's last sentence."""
    try:
        return json.loads(text)
    except (RecursionError, ValueError) as error:
        raise DataError(f"is not JSON ({error}). {fix}") from None


def typed(kind: type[T], value: Any, fix: str) -> T:
    """``value``, from `parse_json`, as a ``kind``. Keys that a later release adds are ignored."""
    from pydantic import ValidationError

    try:
        checked: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        raise DataError(f"is damaged: {_first_fault(error)}. {fix}") from None
    return checked


@functools.cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _first_fault(error: "ValidationError") -> str:
    """Word the first fault, such as: files[0].bytes is "9", but should be a valid integer"""
    fault = error.errors(include_url=False)[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    place = "".join(steps).removeprefix(".") or "its content"
    if fault["type"] == "missing":
        return f"{place} is missing"
    expected = _IN_JSON_TERMS.get(fault["type"]) or fault["msg"].removeprefix("Input ")
    return f"{place} is {json.dumps(fault['input']):.40}, but {expected}"
