"""TFRecord framing, and the index that DALI reads beside a shard."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from fastcrc.crc32 import iscsi as crc32c

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError
from shardsmith.core.limits import MAX_RECORD_BYTES

Compression = Literal["none", "gzip", "zlib"]
Piece = bytes | memoryview

HEAD_BYTES = 12
OVERHEAD_BYTES = 16
BAD_DATA_CRC = "fails its CRC: the data is damaged."

_HEAD = struct.Struct("<QI")
_LENGTH = struct.Struct("<Q")
_CRC = struct.Struct("<I")


class Record(NamedTuple):
    """A record's data, and whether its CRC holds. If not, later records can still be read."""

    data: bytes
    is_sound: bool


def frame_pieces(pieces: Sequence[Piece]) -> list[Piece]:
    """One record whose data is these pieces, without copying them."""
    size = sum(map(len, pieces))
    _require_within_limit(size)
    length, crc = _LENGTH.pack(size), 0
    for piece in pieces:
        crc = crc32c(piece, crc)
    return [length + _CRC.pack(_masked(crc32c(length))), *pieces, _CRC.pack(_masked(crc))]


def frame(data: bytes) -> bytes:
    """One record."""
    return b"".join(frame_pieces([data]))


def unframe(record: bytes) -> bytes:
    """The data of exactly one record, with both CRCs checked."""
    if _checked_length(record[:HEAD_BYTES]) != len(record) - OVERHEAD_BYTES:
        raise DataError("is cut short.")
    data = record[HEAD_BYTES:-4]
    if _CRC.pack(_masked(crc32c(data))) != record[-4:]:
        raise DataError(BAD_DATA_CRC)
    return data


def read_records(read: Callable[[int], bytes]) -> Iterator[Record]:
    """The records of an uncompressed stream. Raises where the framing is lost."""
    while head := read(HEAD_BYTES):
        length = _checked_length(head)
        data, crc = read(length), read(4)
        if len(crc) < 4:
            raise DataError(f"is cut short: the file ends within its {length:,} bytes.")
        yield Record(data, _CRC.pack(_masked(crc32c(data))) == crc)


def begins_plainly(head: bytes) -> bool:
    """Whether these bytes begin an uncompressed TFRecord file."""
    return len(head) >= HEAD_BYTES and _CRC.pack(_masked(crc32c(head[:8]))) == head[8:12]


def compression_of(head: bytes) -> Compression:
    """Judged from a file's first bytes. A plain file may begin like either kind of stream."""
    if begins_plainly(head):
        return "none"
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    is_zlib = len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0
    return "zlib" if is_zlib else "none"


def index_lines(sizes: Ints) -> Iterator[bytes]:
    """DALI's index for records of these framed sizes."""
    offsets = boundaries(sizes)[:-1].tolist()
    return (b"%d %d\n" % pair for pair in zip(offsets, sizes.tolist(), strict=True))


def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checked_length(head: Piece) -> int:
    if len(head) < HEAD_BYTES:
        raise DataError("is cut short: the file ends within its header.")
    length, crc = _HEAD.unpack(head)
    if _masked(crc32c(head[:8])) != crc:
        raise DataError("fails the CRC of its length: it is damaged, or is no TFRecord.")
    _require_within_limit(length)
    return int(length)


def _require_within_limit(length: int) -> None:
    if length > MAX_RECORD_BYTES:
        raise DataError(f"has {length:,} bytes, over the limit of {MAX_RECORD_BYTES >> 20} MiB.")
