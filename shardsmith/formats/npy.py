"""NumPy's .npy header, written by hand so that its length is known before the array's is."""

import math
import re
import struct
from dataclasses import dataclass

import numpy as np

from shardsmith.core.errors import DataError

HEADER_BYTES = 128
_SIGN = b"\x93NUMPY\x01\x00"
_SIDE = rb"(?:0|[1-9]\d{0,17})"
_SHAPE = rb"\((?:%b,|%b(?:, %b){1,31})?\)" % (_SIDE, _SIDE, _SIDE)
_FIELDS = re.compile(
    rb"\{'descr': '(\|u1|<i8)', 'fortran_order': False, 'shape': (%b), \} *\n" % _SHAPE
)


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
    fields = _FIELDS.fullmatch(first_bytes[10:end])
    if not (fields and first_bytes.startswith(_SIGN) and end <= len(first_bytes)):
        raise DataError("is not a .npy file of uint8 or int64. Rebuild it.")
    return Header(fields[1].decode(), tuple(map(int, re.findall(rb"\d+", fields[2]))), end)
