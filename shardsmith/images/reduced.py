"""A JPEG that is a square at a half, a quarter or an eighth of its size, straight into NumPy.

simplejpeg and Pillow both decode with libjpeg-turbo, to the same pixels. Pillow also parses the
header in Python and copies the pixels three times, which counts where no resizing follows.
"""

import simplejpeg

from shardsmith.core.arrays import Pixels
from shardsmith.core.limits import MAX_PIXELS

_SCALES = (2, 4, 8)
_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_JFIF, _JFIF_LENGTH = b"\xff\xe0", 16
# JFIF, a comment, both kinds of table, a baseline frame, and a restart interval.
_PLAIN_MARKERS = frozenset(b"\xff%c" % each for each in b"\xe0\xfe\xdb\xc4\xc0\xdd")


def reduced_square(data: bytes, size: int) -> tuple[Pixels, int] | None:
    """Read-only RGB pixels, and the full side.

    None unless it is a plain and sound colour JPEG of such a size. Pillow judges all else.
    """
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        is_fitting = height == width and width in [size * scale for scale in _SCALES]
        if not (is_fitting and space == "YCbCr" and width**2 <= MAX_PIXELS and _is_plain(data)):
            return None
        pixels: Pixels = simplejpeg.decode_jpeg(data, min_height=size, min_width=size)
    except (KeyError, ValueError):  # even for what libjpeg only warns of, such as missing data
        return None
    pixels.flags.writeable = False
    return (pixels, width) if pixels.shape == (size, size, 3) else None


def _is_plain(data: bytes) -> bool:
    """Whether it is not progressive, and has no metadata that could hold an orientation."""
    at = len(_START)
    while (marker := data[at : at + 2]) in _PLAIN_MARKERS:
        length = int.from_bytes(data[at + 2 : at + 4], "big")
        if marker == _JFIF and length < _JFIF_LENGTH:  # libjpeg skips it; Pillow may refuse it
            return False
        at += 2 + length
    return marker == _SCAN and data.endswith(_END)
