"""Find a large Example's picture and label in place. Protobuf would copy the picture twice."""

import functools

from shardsmith.formats.example import IMAGE_KEY, LABEL_KEY

Data = bytes | memoryview

_PICTURE, _LABEL = (b"\n%c%b" % (len(key), key.encode()) for key in (IMAGE_KEY, LABEL_KEY))
_LABEL_ENTRY_BYTES = 64
# Each tag is a field's number and wire type.
_FIRST, _SECOND, _THIRD, _UNPACKED = 0x0A, 0x12, 0x1A, 0x08


def glance(data: Data) -> tuple[memoryview, int] | None:
    """Under ImageNet's keys. None unless all is laid out as usual, so that protobuf decides."""
    picture = label = None
    try:
        at, end = _inside(data, 0, len(data), (_FIRST,)), len(data)
        while at < end:
            if data[at] != _FIRST:
                return None
            length, start = _varint(data, at + 1)
            at = start + length
            if data[start : start + len(_PICTURE)] == _PICTURE:
                first = _inside(data, start + len(_PICTURE), at, (_SECOND, _FIRST, _FIRST))
                picture = memoryview(data)[first:at]
            elif data[start : start + len(_LABEL)] == _LABEL:
                label = _label(bytes(data[start:at])) if length < _LABEL_ENTRY_BYTES else None
    except (IndexError, ValueError):
        return None
    return None if picture is None or label is None or at != end else (picture, label)


@functools.lru_cache(maxsize=2**15)
def _label(entry: bytes) -> int | None:
    at = _inside(entry, len(_LABEL), len(entry), (_SECOND, _THIRD))
    at = at + 1 if entry[at] == _UNPACKED else _inside(entry, at, len(entry), (_FIRST,))
    value, end = _varint(entry, at)
    return (value + 2**63) % 2**64 - 2**63 if end == len(entry) else None


def _inside(data: Data, at: int, end: int, tags: tuple[int, ...]) -> int:
    """Down through nested fields, each of which must reach to ``end``, to the last's content."""
    for tag in tags:
        if data[at] != tag:
            raise ValueError("another field")
        length, at = _varint(data, at + 1)
        if at + length != end:
            raise ValueError("more than one value")
    return at


def _varint(data: Data, at: int) -> tuple[int, int]:
    """The number at ``at``, and where it ends."""
    value = shift = 0
    while (byte := data[at]) > 0x7F:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
        if shift > 63:
            raise ValueError("too long a number")
    return value | byte << shift, at + 1
