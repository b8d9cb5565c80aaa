"""NumPy's .npy header, written by hand so that its length is known before the array's is."""

import ast
import math
import struct
from dataclasses import dataclass

import numpy as np

from shardsmith.core.errors import DataError

HEADER_BYTES = 128
_SIGN = b"\x93NUMPY\x01\x00"


@dataclass(frozen=True)
class Header:
    """What a .npy file holds, and where its values begin."""

    dtype: str
    shape: tuple[int, ...]
    offset: int

    @property
    def file_bytes(self) -> int:
        return self.offset + np.dtype(self.dtype).itemsize * math.prod(self.shape)


def header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """The bytes before the values of a C-ordered array. ``dtype`` is as in ``|u1`` or ``<i8``."""
    text = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {tuple(map(int, shape))}, }}"
    length = HEADER_BYTES - len(_SIGN) - 2
    return _SIGN + struct.pack("<H", length) + text.ljust(length - 1).encode() + b"\n"


def parse_header(first_bytes: bytes) -> Header:
    """Read the header of a C-ordered uint8 or int64 array."""
    end = 10 + int.from_bytes(first_bytes[8:10], "little")
    try:
        fields = ast.literal_eval(first_bytes[10 : min(end, 1024)].decode())
        found = Header(fields["descr"], tuple(fields["shape"]), end)
        is_plain = found.dtype in ("|u1", "<i8") and fields["fortran_order"] is False
        is_plain &= all(type(side) is int and side >= 0 for side in found.shape)
    except (KeyError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        is_plain = False
    if not (is_plain and first_bytes.startswith(_SIGN) and end <= len(first_bytes)):
        raise DataError("is not a .npy file of uint8 or int64. Rebuild it.")
    return found
