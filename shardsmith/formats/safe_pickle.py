"""Read a pickle of arrays, lists and dicts without letting it run code.

No name in the file is ever imported. The few that NumPy and MXNet write stand for inert objects
here, which become arrays only after their shapes and types have been checked.
"""

import io
import math
import pickle
import pickletools
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.errors import DataError

_MXNET_TYPES = {0: "<f4", 4: "<i4"}
_NUMBER_TYPES = frozenset(
    {"float32", "int32", "f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))}
)


class _Inert:
    """Remembers how a pickle would have made an object."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Type(_Inert):
    pass


class _Array(_Inert):
    def array(self) -> NDArray[Any]:
        if self.state is None:  # ndarray(shape, type, buffer)
            return _array(self.arguments[2], self.arguments[1], self.arguments[0])
        _, shape, kind, is_fortran, data = self.state
        return _array(data, kind, shape, "F" if is_fortran else "C")


class _BufferArray(_Array):
    def array(self) -> NDArray[Any]:
        return _array(*self.arguments)


class _Scalar(_Array):
    def array(self) -> NDArray[Any]:
        return _array(self.arguments[1], self.arguments[0], ())


class _MXNetArray(_Array):
    def array(self) -> NDArray[Any]:
        data = memoryview(self.state["handle"])
        (dimensions,) = struct.unpack_from("<B", data, 8)
        *shape, _, _, kind = struct.unpack_from(f"<{dimensions}qiii", data, 12)
        return np.frombuffer(data, _MXNET_TYPES[kind], offset=24 + 8 * dimensions).reshape(shape)


def _bytes(content: Any = b"", encoding: str = "latin1") -> bytes:
    """Stands for bytearray and _codecs.encode. Unlike them, it allocates only what it is given."""
    if not isinstance(content, bytes | str):
        raise TypeError("no bytes")
    return content.encode("latin1") if isinstance(content, str) else content


_NAMES: dict[str, Any] = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _Scalar,
    "numpy.core.numeric._frombuffer": _BufferArray,
    "mxnet.ndarray.ndarray.NDArray": _MXNetArray,
    "_codecs.encode": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.bytes": _bytes,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        usual = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if (known := _NAMES.get(f"{usual}.{name}")) is None:
            raise DataError(f"names {module}.{name}, which could run code. It is not loaded.")
        # A fresh function, so that the pickle has no class or shared object of ours to alter.
        return lambda *arguments: known(*arguments)


def loads(content: bytes) -> Any:
    """The object in a pickle. Arrays may be members of it, or members of a list in it."""
    try:
        _require_modest(content)
        return _with_arrays(_Unpickler(io.BytesIO(content), encoding="bytes").load(), depth=2)
    except DataError:
        raise
    except Exception:  # a damaged pickle can raise anything
        raise DataError(
            "is not a whole pickle: it is cut short or damaged. Copy it again."
        ) from None


def _require_modest(content: bytes) -> None:
    """The unpickler allocates whatever length or memo index a file claims, so check those first."""
    for code, argument, _ in pickletools.genops(io.BytesIO(content)):
        if code.name.endswith(("PUT", "FRAME")) and argument > len(content):  # type: ignore[operator]
            raise ValueError(code.name)


def _with_arrays(value: Any, depth: int) -> Any:
    if isinstance(value, _Array):
        return value.array()
    if depth and isinstance(value, dict):
        return {key: _with_arrays(member, depth - 1) for key, member in value.items()}
    if depth and isinstance(value, list) and value and isinstance(value[0], _Array):
        return [_with_arrays(member, 0) for member in value]
    return value


def _array(data: Any, kind: Any, shape: tuple[int, ...], order: Any = "C") -> NDArray[Any]:
    name = kind.arguments[0] if isinstance(kind, _Type) else kind
    name = name.decode() if isinstance(name, bytes) else name
    if name not in _NUMBER_TYPES:
        raise DataError(f"holds an array of {name!r:.20}, but only numbers are read.")
    is_big_endian = isinstance(kind, _Type) and kind.state and kind.state[1] in (">", b">")
    values = np.frombuffer(data, np.dtype(name).newbyteorder(">" if is_big_endian else "<"))
    if len(values) != math.prod(shape):
        raise ValueError(shape)
    return values.reshape(shape, order=order)
