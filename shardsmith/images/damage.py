"""Find the damage that Pillow decodes without complaint, into filler or noise."""

import io
import random
import re
import struct
import zlib
from collections.abc import Iterable

from PIL import Image

from shardsmith.core.errors import DataError
from shardsmith.images.png import chunks_of_png

TRUNCATED = "is truncated. Replace it with a whole copy."

_END_OF_JPEG = b"\xff\xd9"
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_PADDING = bytes(range(1, 255))
_FILLER = {127, 128}
_MARK_PIXELS = 64
_MARK = random.Random(0xED6E).randbytes(4 * _MARK_PIXELS)


def check_png(data: bytes) -> None:
    """The checksums of the pixel chunks, which are the ones that Pillow passes over."""
    for kind, start, stop in chunks_of_png(data):
        if kind != b"IDAT":
            continue
        if stop + 4 > len(data):
            raise DataError(TRUNCATED)
        if (
            zlib.crc32(memoryview(data)[start + 4 : stop])
            != struct.unpack_from(">I", data, stop)[0]
        ):
            raise DataError(
                f"is damaged: the chunk at byte {start:,} fails its checksum. "
                "Replace it with a whole copy."
            )


def marked_canvas(image: Image.Image) -> Image.Image:
    """Room for a PNG's pixels, with a pattern where the last row will go."""
    canvas = Image.new(image.mode, image.size)
    canvas.paste(_mark(image), (0, image.height - 1))
    return canvas


def check_mark_is_gone(image: Image.Image) -> None:
    """Pillow stops without a word where a PNG's compressed stream ends before its rows do."""
    if image.width < _MARK_PIXELS:
        return
    row = image.crop((0, image.height - 1, _MARK_PIXELS, image.height))
    if row.tobytes() == _mark(image).tobytes():
        raise DataError(TRUNCATED)


def _mark(image: Image.Image) -> Image.Image:
    return Image.frombytes(image.mode, (_MARK_PIXELS, 1), _MARK)


def check_jpeg(last_pixel: Iterable[float], data: bytes, scan_start: int) -> None:
    """A decoded JPEG whose data stops short, and was then padded or given an end marker."""
    if data.rfind(_END_OF_JPEG, scan_start) < 0:
        raise DataError(TRUNCATED)
    if not _FILLER.issuperset(last_pixel):
        return
    # It ends in libjpeg's filler, or is truly grey there. Only a scan that lacks data reads more.
    if end := _END_OF_SCAN.search(data, scan_start):
        padded = data[: end.start()] + _PADDING + data[end.start() :]
        if _thumbnail(padded) != _thumbnail(data):
            raise DataError(TRUNCATED)


def _thumbnail(jpeg: bytes) -> bytes:
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(jpeg))
    image.draft(None, (1, 1))
    return image.tobytes()
