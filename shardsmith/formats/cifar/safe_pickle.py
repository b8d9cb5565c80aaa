"""Read a pickle of arrays, lists and dicts without letting it run code.

No name in the file is ever imported. The few that NumPy and MXNet write stand for inert objects
here, which become arrays only after their shapes and types have been checked.
"""

import functools
import io
import pickle
import struct
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.errors import DataError

_ARGUMENTS_AT_MOST = 4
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


class _PickledArray(_Inert):
    def array(self) -> NDArray[Any]:
        if self.state is None:  # ndarray(shape, type, buffer)
            return _array(self.arguments[2], self.arguments[1], self.arguments[0])
        _, shape, kind, is_fortran, data = self.state
        return _array(data, kind, shape, "F" if is_fortran else "C")


class _BufferArray(_PickledArray):
    def array(self) -> NDArray[Any]:
        return _array(*self.arguments)


class _Scalar(_PickledArray):
    def array(self) -> NDArray[Any]:
        return _array(self.arguments[1], self.arguments[0], ())


class _MXNetArray(_PickledArray):
    def array(self) -> NDArray[Any]:
        data = memoryview(self.state["handle"])
        (dimensions,) = struct.unpack_from("<B", data, 8)
        *shape, _, _, kind = struct.unpack_from(f"<{dimensions}qiii", data, 12)
        return np.frombuffer(data, _MXNET_TYPES[kind], offset=24 + 8 * dimensions).reshape(shape)


class _Fields(dict[str | bytes, Any]):
    """Takes only names as keys: hashing nested tuples can take for ever, or overflow the stack."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, str | bytes):
            raise DataError("holds a dict whose keys are not names. It is not loaded.")
        super().__setitem__(key, value)


_NAMES: dict[str, Any] = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _PickledArray,
    "numpy.core.multiarray._reconstruct": _PickledArray,
    "numpy.core.multiarray.scalar": _Scalar,
    "numpy.core.numeric._frombuffer": _BufferArray,
    "mxnet.ndarray.ndarray.NDArray": _MXNetArray,
}
_MAKERS_OF_BYTES = ("_codecs.encode", "builtins.bytearray", "builtins.bytes")
_UNNEEDED = pickle.ADDITEMS + pickle.FROZENSET + pickle.EXT1 + pickle.EXT2 + pickle.EXT4


class _Unpickler(pickle._Unpickler):
    """Python's own unpickler, since the one in C allocates whatever length a file claims."""

    stack: list[Any]
    read: Callable[[int], bytes]
    pop_mark: Callable[[], list[Any]]

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content), encoding="bytes")
        self._latin1 = functools.cache(lambda text: text.encode("latin1"))

    def find_class(self, module: str, name: str) -> Any:
        usual = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        names = {**_NAMES, **dict.fromkeys(_MAKERS_OF_BYTES, self._bytes)}
        if (known := names.get(f"{usual}.{name}")) is None:
            raise DataError(
                f"names {module:.80}.{name:.80}, which could run code. It is not loaded."
            )

        def make(*arguments: Any) -> Any:
            if len(arguments) > _ARGUMENTS_AT_MOST:
                raise TypeError("too many arguments")
            return known(*arguments)

        return make  # a fresh function, so that the pickle has no object of ours to alter

    def _bytes(self, content: Any = b"", encoding: str = "latin1") -> Any:
        """Unlike the real ones, this allocates only what it is given, and only once."""
        if not isinstance(content, bytes | str):
            raise TypeError("no bytes")
        return self._latin1(content) if isinstance(content, str) else content

    def _load_empty_dict(self) -> None:
        self.stack.append(_Fields())

    def _load_dict(self) -> None:
        items, fields = self.pop_mark(), _Fields()
        for key, value in zip(items[::2], items[1::2], strict=True):
            fields[key] = value
        self.stack.append(fields)

    def _load_bytearray(self) -> None:
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **{
            code: load for code, load in pickle._Unpickler.dispatch.items() if code not in _UNNEEDED
        },
        pickle.EMPTY_DICT[0]: _load_empty_dict,
        pickle.DICT[0]: _load_dict,
        pickle.BYTEARRAY8[0]: _load_bytearray,
    }


def loads(content: bytes) -> Any:
    """The object in a pickle. Arrays may be members of it, or members of a list in it."""
    try:
        top = _Unpickler(content).load()
        if not isinstance(top, dict):
            return _with_arrays(top)
        distinct = {id(value): value for value in top.values()}  # keys may share one long list
        made = {identity: _with_arrays(value) for identity, value in distinct.items()}
        return {key: made[id(value)] for key, value in top.items()}
    except DataError:
        raise
    except Exception:  # a damaged pickle can raise anything
        raise DataError(
            "is not a whole pickle: it is cut short or damaged. Copy it again."
        ) from None


def _with_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return [each.array() if isinstance(each, _PickledArray) else each for each in value]
    return value.array() if isinstance(value, _PickledArray) else value


def _array(data: Any, kind: Any, shape: tuple[int, ...], order: Any = "C") -> NDArray[Any]:
    name = kind.arguments[0] if isinstance(kind, _Type) else kind
    name = str(name, "ascii") if not isinstance(name, str) else name
    if name not in _NUMBER_TYPES:
        raise DataError(f"holds an array of {name[:20]!r}, but only numbers are read.")
    if not all(type(side) is int and side >= 0 for side in shape):
        raise ValueError("no shape")
    is_big_endian = isinstance(kind, _Type) and kind.state and kind.state[1] in (">", b">")
    values = np.frombuffer(data, np.dtype(name).newbyteorder(">" if is_big_endian else "<"))
    return values.reshape(shape, order="F" if order == "F" else "C")
