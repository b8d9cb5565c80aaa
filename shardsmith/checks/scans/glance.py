"""Find a large Example's picture and label in place. Protobuf would copy the picture twice."""

import functools

from shardsmith.core.errors import DataError
from shardsmith.formats.example import IMAGE_KEY, LABEL_KEY, decode_example

_PICTURE, _LABEL = (b"\n%c%b" % (len(key), key.encode()) for key in (IMAGE_KEY, LABEL_KEY))
_LABEL_ENTRY_BYTES = 64


def glance(data: bytes) -> tuple[memoryview, int] | None:
    """Under ImageNet's keys. None unless all is laid out as usual, so that protobuf decides."""
    picture = label = None
    try:
        at, end = _field(data, 0, 0x0A)
        while at < end:
            start, stop = _field(data, at, 0x0A)
            if data.startswith(_PICTURE, start):
                picture = _only_value(data, start + len(_PICTURE), stop)
            elif data.startswith(_LABEL, start):
                label = _label(data[at:stop]) if stop - at < _LABEL_ENTRY_BYTES else None
            at = stop
    except (DataError, IndexError, ValueError):
        return None
    return (
        None if picture is None or label is None or not at == end == len(data) else (picture, label)
    )


def _only_value(data: bytes, at: int, end: int) -> memoryview:
    """Down through the Feature and its BytesList, each of which must fill the entry."""
    for tag in (0x12, 0x0A, 0x0A):
        at, stop = _field(data, at, tag)
        if stop != end:
            raise ValueError("more than one value")
    return memoryview(data)[at:end]


@functools.lru_cache(maxsize=2**15)
def _label(entry: bytes) -> int | None:
    feature = decode_example(b"\n%c%b" % (len(entry), entry)).get(LABEL_KEY)
    is_one = feature and feature.kind == "int64_list" and len(feature.values) == 1
    return int(feature.values[0]) if feature and is_one else None


def _field(data: bytes, at: int, tag: int) -> tuple[int, int]:
    """Where the content of the length-delimited field at ``at`` begins and ends."""
    if data[at] != tag:
        raise ValueError("another field")
    length = 0
    for shift in (0, 7, 14, 21, 28):
        at += 1
        length |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return at + 1, at + 1 + length
    raise ValueError("too long a field")
