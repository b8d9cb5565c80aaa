"""Worker pickles: a pickle of the bytes of a pickle of ``[pictures, labels]``.

A file is `head`, then the float32 pictures, then `tail`. The opcodes are written by hand so that
the pictures can be streamed, the bytes are the same from any Python and NumPy, and neither NumPy
1.23 nor MXNet meets a name that it lacks.
"""

import math
import pickle as op
import struct
from typing import Literal

from shardsmith.core.arrays import Ints

ArrayType = Literal["numpy", "mxnet"]

PICTURE_SHAPE = (3, 32, 32)
PICTURE_BYTES = 4 * math.prod(PICTURE_SHAPE)

_PROTOCOL = op.PROTO + b"\x04"
_MXNET_TYPES = {"float32": 0, "int32": 4}


def head(count: int, array_type: ArrayType) -> bytes:
    """All that precedes the pixels. Its length does not depend on ``count``."""
    opening = _PROTOCOL + op.MARK + _open_array((count, *PICTURE_SHAPE), "float32", array_type)
    inner_bytes = len(opening) + count * PICTURE_BYTES + len(_closing(bytes(4 * count), array_type))
    return _PROTOCOL + op.BINBYTES8 + struct.pack("<Q", inner_bytes) + opening


def tail(labels: Ints, array_type: ArrayType) -> bytes:
    """All that follows the pixels."""
    return _closing(labels.astype("<i4").tobytes(), array_type) + op.STOP


def mxnet_header(shape: tuple[int, ...], dtype: str) -> bytes:
    """What precedes the values in MXNet's serialisation of a dense CPU array."""
    layout = f"<Iii{len(shape)}qiii"
    return struct.pack(layout, 0xF993FAC9, 0, len(shape), *shape, 1, 0, _MXNET_TYPES[dtype])


def _closing(labels: bytes, array_type: ArrayType) -> bytes:
    close = op.TUPLE1 + op.REDUCE  # bytearray(values)
    close += op.TUPLE3 + op.REDUCE if array_type == "numpy" else op.SETITEM + op.BUILD
    second = _open_array((len(labels) // 4,), "int32", array_type) + labels + close
    return close + second + op.LIST + op.STOP


def _open_array(shape: tuple[int, ...], dtype: str, array_type: ArrayType) -> bytes:
    if array_type == "numpy":
        sides = b"".join(op.BININT + struct.pack("<i", side) for side in shape)
        call = _name("numpy", "ndarray") + op.MARK + sides + op.TUPLE + _text(dtype)
        prefix = b""
    else:
        call = _name("mxnet.ndarray.ndarray", "NDArray") + op.NONE + op.TUPLE1 + op.REDUCE
        call += op.EMPTY_DICT + _text("handle")
        prefix = mxnet_header(shape, dtype)
    length = struct.pack("<Q", len(prefix) + 4 * math.prod(shape))
    return call + _name("builtins", "bytearray") + op.BINBYTES8 + length + prefix


def _name(module: str, name: str) -> bytes:
    return _text(module) + _text(name) + op.STACK_GLOBAL


def _text(text: str) -> bytes:
    return op.SHORT_BINUNICODE + bytes([len(text)]) + text.encode()


def parse_head(first_bytes: bytes) -> tuple[int, ArrayType] | None:
    """The picture count and array type of a file that `head` began; None for any other."""
    for array_type in ("numpy", "mxnet"):
        length = len(head(0, array_type))
        inner_bytes = int.from_bytes(first_bytes[3:11], "little")
        empty_bytes = int.from_bytes(head(0, array_type)[3:11], "little")
        count = (inner_bytes - empty_bytes) // (PICTURE_BYTES + 4)
        if 0 <= count < 2**24 and first_bytes[:length] == head(count, array_type):
            return count, array_type
    return None


def labels_offset(count: int, array_type: ArrayType) -> int:
    """Where in `tail` the int32 labels begin."""
    marker = b"\xff" * 4 * count
    return _closing(marker, array_type).rfind(marker) if count else 0
