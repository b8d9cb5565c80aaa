"""Worker pickles: a pickle of the bytes of a pickle of ``[images, labels]``.

A file is `head`, then the float32 images, then `tail`. The opcodes are written by hand so that
the images can be streamed, the bytes are the same from any Python and NumPy, and neither NumPy
1.23 nor MXNet meets a name that it lacks.
"""

import math
import pickle as op
import struct
from typing import Literal

from shardsmith.core.arrays import Ints

ArrayType = Literal["numpy", "mxnet"]

IMAGE_SHAPE = (3, 32, 32)
IMAGE_BYTES = 4 * math.prod(IMAGE_SHAPE)

_ARRAY_TYPES: tuple[ArrayType, ...] = ("numpy", "mxnet")
_LABEL_BYTES = 4
_PROTOCOL = op.PROTO + b"\x04"
_MXNET_TYPES = {"float32": 0, "int32": 4}


def head(count: int, array_type: ArrayType) -> bytes:
    """All that precedes the pixels. Its length does not depend on ``count``."""
    opening = _PROTOCOL + op.MARK + _open_array((count, *IMAGE_SHAPE), "float32", array_type)
    opcodes = opening + _before_labels(count, array_type) + _after_labels(array_type)
    inner_bytes = len(opcodes) + count * (IMAGE_BYTES + _LABEL_BYTES)
    return _PROTOCOL + op.BINBYTES8 + struct.pack("<Q", inner_bytes) + opening


def tail(labels: Ints, array_type: ArrayType) -> bytes:
    """All that follows the pixels."""
    values = labels.astype("<i4").tobytes()
    return _before_labels(len(labels), array_type) + values + _after_labels(array_type) + op.STOP


def mxnet_header(shape: tuple[int, ...], dtype: str) -> bytes:
    """What precedes the values in MXNet's serialisation of a dense CPU array."""
    layout = f"<Iii{len(shape)}qiii"
    return struct.pack(layout, 0xF993FAC9, 0, len(shape), *shape, 1, 0, _MXNET_TYPES[dtype])


def parse_head(first_bytes: bytes) -> tuple[int, ArrayType] | None:
    """The image count and array type of a file that `head` began; None for any other."""
    for array_type in _ARRAY_TYPES:
        grown = _inner_bytes(first_bytes) - _inner_bytes(head(0, array_type))
        count = grown // (IMAGE_BYTES + _LABEL_BYTES)
        if 0 <= count < 2**31 and first_bytes.startswith(head(count, array_type)):
            return count, array_type
    return None


def labels_offset(count: int, array_type: ArrayType) -> int:
    """Where in `tail` the int32 labels begin."""
    return len(_before_labels(count, array_type))


def _inner_bytes(first_bytes: bytes) -> int:
    return int.from_bytes(first_bytes[len(_PROTOCOL + op.BINBYTES8) :][:8], "little")


def _before_labels(count: int, array_type: ArrayType) -> bytes:
    return _close_array(array_type) + _open_array((count,), "int32", array_type)


def _after_labels(array_type: ArrayType) -> bytes:
    return _close_array(array_type) + op.LIST + op.STOP


def _close_array(array_type: ArrayType) -> bytes:
    make_array = op.TUPLE3 + op.REDUCE if array_type == "numpy" else op.SETITEM + op.BUILD
    return op.TUPLE1 + op.REDUCE + make_array  # the first two make the bytearray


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
