"""A PNG's chunks, and a quicker way for Pillow through its pixels."""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

import deflate
from PIL import ImageFile

_SIGNATURE_BYTES = 8
_CHANNELS_OF_COLOUR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# A larger image is not held twice.
_INFLATED_AT_MOST = 2**24


class Chunk(NamedTuple):
    """Its length and kind lie at ``start``, and its checksum at ``stop``, if the file has it."""

    kind: bytes
    start: int
    stop: int


def chunks_of_png(data: bytes) -> Iterator[Chunk]:
    start = _SIGNATURE_BYTES
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if kind == b"IEND":
            return
        yield Chunk(kind, start, start + 8 + length)
        start += length + 12


def inflate_ahead(image: ImageFile.ImageFile, data: bytes) -> bool:
    """Give an opened PNG its rows inflated: libdeflate does a mask in a tenth of Pillow's time.

    Anything but a plain and sound PNG is left as it is, for Pillow to decode or refuse.
    Returns whether it was one, and so has all of its rows.
    """
    chunks, view = list(chunks_of_png(data)), memoryview(data)
    if not (stride := _row_bytes(data, chunks)) or stride * image.height > _INFLATED_AT_MOST:
        return False
    stream = b"".join(view[each.start + 8 : each.stop] for each in chunks if each.kind == b"IDAT")
    try:
        rows = deflate.zlib_decompress(stream, stride * image.height)
    except deflate.DeflateError:
        return False
    if len(rows) != stride * image.height:
        return False
    filters = rows[::stride]  # each row begins with its own, which Pillow is to undo
    if filters.count(0) < len(filters):
        rows = deflate.zlib_compress(rows, 0)
    else:
        _, box, offset, layout = image.tile[0]
        image.tile = [ImageFile._Tile("raw", box, offset, (layout, stride, 1))]
        del rows[0]
    pieces = iter([rows])
    image.load_read = lambda _: next(pieces, b"")  # type: ignore[attr-defined]
    return True


def _row_bytes(data: bytes, chunks: list[Chunk]) -> int | None:
    """With its filter byte. None unless this is one still image, in one run of chunks."""
    kinds = [each.kind for each in chunks]
    runs = [kind for kind, _ in itertools.groupby(kinds)]
    is_plain = kinds[:1] == [b"IHDR"] and kinds.count(b"IHDR") == runs.count(b"IDAT") == 1
    if not is_plain or not {b"acTL", b"fcTL", b"fdAT", b"DDAT"}.isdisjoint(kinds):
        return None
    width, _, depth, colour_type, _, _, is_interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    bits = width * depth * _CHANNELS_OF_COLOUR_TYPE[colour_type]
    return None if is_interlaced else 1 + int(bits + 7) // 8
