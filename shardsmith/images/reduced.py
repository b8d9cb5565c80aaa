"""A JPEG that is a square at a half, a quarter or an eighth of its size, straight into NumPy.

simplejpeg and Pillow both decode with libjpeg-turbo, to the same pixels. Pillow then copies them
three times, which is an eighth of the work where no resizing follows.
"""

import simplejpeg

from shardsmith.core.arrays import Pixels
from shardsmith.images.damage import check_jpeg
from shardsmith.images.opening import opened
from shardsmith.images.orientation import UPRIGHT, Exif, orientation_of

_SCALES = (2, 4, 8)


def reduced_square(data: bytes, size: int, exif: Exif = "ignore") -> tuple[Pixels, int, int] | None:
    """Read-only RGB pixels as they are stored, the full side, and the EXIF orientation.

    None unless it is a plain and sound colour JPEG of such a size, which need not be turned.
    """
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    except (KeyError, ValueError):
        return None
    if height != width or space != "YCbCr" or width not in [size * scale for scale in _SCALES]:
        return None
    with opened(data) as image:
        orientation = orientation_of(image)
        if exif == "apply" and orientation != UPRIGHT:
            return None
        # What stands in for the missing scans of a progressive one differs between versions.
        if image.size != (width, height) or "progressive" in image.info or not image.fp:
            return None
        try:
            pixels: Pixels = simplejpeg.decode_jpeg(data, min_height=size, min_width=size)
        except ValueError:  # even for what libjpeg only warns of
            return None
        if pixels.shape != (size, size, 3):
            return None
        check_jpeg(pixels[-1, -1].tolist(), data, image.fp.tell())
        pixels.flags.writeable = False
        return pixels, image.width, orientation
