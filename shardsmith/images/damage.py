"""Find the damage that Pillow decodes without complaint, into filler or noise."""

import io
import re
import struct
import zlib

from PIL import Image

from shardsmith.core.errors import DataError

TRUNCATED = "is truncated. Replace it with a whole copy."

_END_OF_JPEG = b"\xff\xd9"
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_PADDING = bytes(range(1, 255))
_FILLER = {127, 128}


def check_png(data: bytes) -> None:
    """The checksums of the pixel chunks, which are the ones that Pillow passes over."""
    view, start = memoryview(data), 8
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        stop = start + 8 + length
        if kind == b"IEND":
            return
        if kind == b"IDAT":
            if stop + 4 > len(data):
                raise DataError(TRUNCATED)
            if zlib.crc32(view[start + 4 : stop]) != struct.unpack_from(">I", data, stop)[0]:
                raise DataError(
                    f"is damaged: the chunk at byte {start:,} fails its checksum. "
                    "Replace it with a whole copy."
                )
        start = stop + 4


def check_jpeg(image: Image.Image, data: bytes, scan_start: int) -> None:
    """A loaded JPEG whose data stops short, and was then padded or given an end marker."""
    if data.rfind(_END_OF_JPEG, scan_start) < 0:
        raise DataError(TRUNCATED)
    last = image.getpixel((image.width - 1, image.height - 1))
    if not _FILLER.issuperset(last if isinstance(last, tuple) else (last,)):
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
