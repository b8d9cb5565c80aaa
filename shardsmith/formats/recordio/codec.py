"""MXNet's RecordIO: framing, the image header, and the lines of an .idx."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Floats, Ints, items_at
from shardsmith.core.errors import DataError

MAGIC = 0xCED7230A
WHOLE, FIRST, MIDDLE, LAST = range(4)
LENGTH_BITS = 29
LENGTH_MASK = 2**LENGTH_BITS - 1
FRAME_BYTES = 8
HEADER_BYTES = 24
LABEL_LIMIT = 2**31  # readers make an int32 of the float32

# How an image record begins on disk: the frame, then the image header.
HEAD = np.dtype(
    [
        ("magic", "<u4"),
        ("length", "<u4"),
        ("flag", "<u4"),
        ("label", "<f4"),
        ("id", "<u8"),
        ("id2", "<u8"),
    ]
)

_FRAME = struct.Struct("<II")
_HEADER = struct.Struct("<IfQQ")
_MAGIC_BYTES = struct.pack("<I", MAGIC)
_PADDING = (b"", b"\0\0\0", b"\0\0", b"\0")
_INDEX_LINES_AT_ONCE = 2**16


@dataclass(frozen=True)
class ImageRecord:
    """The data of an image record."""

    labels: tuple[float, ...]
    id: int
    payload: bytes


def frame(data: bytes) -> bytes:
    """One record. Each aligned magic word in the data is dropped, and starts a new part."""
    if len(data) > LENGTH_MASK:
        raise DataError(f"has {len(data):,} bytes, but a RecordIO record must be under 512 MiB.")
    cuts = np.flatnonzero(np.frombuffer(data, "<u4", len(data) // 4) == MAGIC) * 4
    parts = [data[a:b] for a, b in zip([0, *(cuts + 4)], [*cuts, len(data)], strict=True)]
    kinds = [FIRST, *[MIDDLE] * (len(parts) - 2), LAST] if len(cuts) else [WHOLE]
    return b"".join(
        _FRAME.pack(MAGIC, kind << LENGTH_BITS | len(part)) + part + _PADDING[len(part) % 4]
        for kind, part in zip(kinds, parts, strict=True)
    )


def unframe(record: bytes) -> bytes:
    """The data of exactly one record."""
    parts: list[bytes] = []
    position, kind = 0, FIRST
    while kind in (FIRST, MIDDLE):
        if position + FRAME_BYTES > len(record):
            raise DataError("is cut short.")
        magic, word = _FRAME.unpack_from(record, position)
        kind, length = word >> LENGTH_BITS, word & LENGTH_MASK
        if magic != MAGIC or kind not in ((MIDDLE, LAST) if parts else (WHOLE, FIRST)):
            raise DataError("has broken RecordIO framing.")
        position += FRAME_BYTES
        parts.append(record[position : position + length])
        position += length + -length % 4
    if position != len(record):
        raise DataError(f"takes {position:,} bytes by its framing, but has {len(record):,}.")
    return _MAGIC_BYTES.join(parts)


def pack_header(label: float | Sequence[float], record_id: int = 0) -> bytes:
    """What precedes the image in a record's data: one label, or a list of them."""
    labels = label if isinstance(label, Sequence) else [label]
    _require_exact(np.array(labels, np.float64))
    if isinstance(label, Sequence):
        return _HEADER.pack(len(label), 0, record_id, 0) + struct.pack(f"<{len(label)}f", *label)
    return _HEADER.pack(0, label, record_id, 0)


def unpack(data: bytes) -> ImageRecord:
    """Split a record's data into its labels, id and payload."""
    flag = int.from_bytes(data[:4], "little")
    if len(data) < HEADER_BYTES + 4 * flag:
        raise DataError("has no image header, so this is not a classification set.")
    _, label, record_id, _ = _HEADER.unpack_from(data)
    labels = struct.unpack_from(f"<{flag}f", data, HEADER_BYTES) if flag else (label,)
    return ImageRecord(labels, record_id, data[HEADER_BYTES + 4 * flag :])


def payload_of(record: bytes) -> bytes:
    """The image in one framed record."""
    if len(record) >= HEAD.itemsize:
        magic, length, flag = struct.unpack_from("<III", record)
        is_whole = magic == MAGIC and 0 <= len(record) - FRAME_BYTES - length < 4
        if is_whole and HEADER_BYTES + 4 * flag <= length:
            return record[HEAD.itemsize + 4 * flag : FRAME_BYTES + length]
    return unpack(unframe(record)).payload


def payload_spans(view: memoryview, starts: Ints, stops: Ints) -> tuple[Ints, Ints] | None:
    """Where `payload_of` would find each of these records' images. None if any is in parts."""
    sizes = stops - starts
    if sizes.min() < HEAD.itemsize:
        return None
    words = items_at(view, starts, "V12").view("<u4").reshape(-1, 3)
    magic, length, flag = words.T.astype(np.int64)
    is_whole = (magic == MAGIC) & ((sizes - FRAME_BYTES - length) >> 2 == 0)
    if not (is_whole & (HEADER_BYTES + 4 * flag <= length)).all():
        return None
    return starts + HEAD.itemsize + 4 * flag, starts + FRAME_BYTES + length


def frame_images(
    payloads: Sequence[bytes | memoryview], labels: Ints, ids: Ints
) -> tuple[bytes, Ints]:
    """Many single-label image records at once, and the size of each."""
    _require_exact(labels)
    lengths = np.fromiter(map(len, payloads), np.int64, len(payloads)) + HEADER_BYTES
    heads = np.zeros(len(payloads), HEAD)
    heads["magic"], heads["length"], heads["label"], heads["id"] = MAGIC, lengths, labels, ids
    pieces: list[bytes | memoryview] = [b""] * (3 * len(payloads))
    pieces[0::3] = heads.view(f"V{HEAD.itemsize}").tolist()
    pieces[1::3] = payloads
    pieces[2::3] = [_PADDING[rest] for rest in (lengths % 4).tolist()]
    joined = b"".join(pieces)
    magic_words = np.count_nonzero(np.frombuffer(joined, "<u4") == MAGIC)
    if magic_words == len(payloads) and lengths.max(initial=0) <= LENGTH_MASK:
        return joined, FRAME_BYTES + lengths + -lengths % 4
    # About once in 17 GB, a payload holds the magic word and must be written in parts.
    framed = [
        frame(b"".join([head[FRAME_BYTES:], payload]))
        for head, payload in zip(pieces[0::3], payloads, strict=True)
    ]
    return b"".join(framed), np.array([len(record) for record in framed])


def index_lines(keys: Ints, offsets: Ints) -> Iterator[bytes]:
    """The text of an .idx, in pieces."""
    for start in range(0, len(keys), _INDEX_LINES_AT_ONCE):
        chosen = slice(start, start + _INDEX_LINES_AT_ONCE)
        pairs = np.stack([keys[chosen], offsets[chosen]], axis=1)
        yield b"%d\t%d\n" * len(pairs) % tuple(pairs.ravel().tolist())


def _require_exact(numbers: Ints | Floats) -> None:
    is_altered = numbers.astype(np.float32).astype(np.float64) != numbers
    if len(unfit := numbers[is_altered | (numbers >= LABEL_LIMIT)]):
        raise DataError(
            f"RecordIO holds labels and counts as float32, which may alter {unfit[0]}. "
            "Keep both at or below 16,777,216: use more clients, or another format."
        )
