"""TFRecord framing, and the index that DALI reads beside a shard."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, boundaries, items_at, views_of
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
            raise cut_short(length)
        yield Record(data, _CRC.pack(_masked(crc32c(data))) == crc)


def record_bounds(view: memoryview, at_most: int) -> Ints:
    """Where the first records begin, and the last ends: as many as are whole and rightly framed."""
    found, at, last, unpack = [0], 0, len(view) - OVERHEAD_BYTES, _LENGTH.unpack_from
    for _ in range(at_most):  # by the stated lengths, which are checked below
        if at > last or (at := at + unpack(view, at)[0]) > last:
            break
        found.append(at := at + OVERHEAD_BYTES)
    bounds = np.array(found)
    if len(bounds) == 1:
        return bounds
    is_wrong = ~_have_sound_lengths(view, bounds[:-1], bounds[1:])
    is_wrong |= np.diff(bounds) > MAX_RECORD_BYTES + OVERHEAD_BYTES
    return bounds[: is_wrong.argmax() + 1] if is_wrong.any() else bounds


def state_crcs(view: memoryview, stops: Ints, crcs: Iterable[int]) -> NDArray[np.bool_]:
    """Whether each record that ends at one of ``stops`` states this CRC for its data."""
    stated = items_at(view, stops - 4, "<u4")
    are_equal: NDArray[np.bool_] = _masked(np.fromiter(crcs, np.int64)) == stated
    return are_equal


def are_sound(view: memoryview, starts: Ints, stops: Ints) -> bool:
    """Whether each of these ranges is one record, and both of its CRCs hold."""
    if (stops - starts).min() < OVERHEAD_BYTES or not _have_sound_lengths(
        view, starts, stops
    ).all():
        return False
    crcs = map(crc32c, views_of(view, starts + HEAD_BYTES, stops - 4))
    return bool(state_crcs(view, stops, crcs).all())


def _have_sound_lengths(view: memoryview, starts: Ints, stops: Ints) -> NDArray[np.bool_]:
    lengths = items_at(view, starts, "V8")
    do_agree: NDArray[np.bool_] = lengths.view("<i8") == stops - starts - OVERHEAD_BYTES
    return do_agree & state_crcs(view, starts + HEAD_BYTES, map(crc32c, lengths.tolist()))


def framed_size(head: Piece) -> int:
    """What the record that begins so takes in all. Raises if its length is not to be trusted."""
    return _checked_length(head[:HEAD_BYTES]) + OVERHEAD_BYTES


def cut_short(length: int) -> DataError:
    return DataError(f"is cut short: the file ends within its {length:,} bytes.")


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


def _masked(crc: Any) -> Any:
    """Of one CRC, or of an array of them."""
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
