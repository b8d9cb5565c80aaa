"""Decode an image and fit it to a square, by cropping or by stretching."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import simplejpeg
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.core.limits import MAX_PIXELS
from shardsmith.images.decode import AS_TORCHVISION, UPRIGHT, Decoded, Decoding, decode_grey_or_rgb
from shardsmith.images.opening import check_pixel_limit

Resize = Literal["exact", "fast"]

_BILINEAR, _BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
_WHOLE_FACTORS = (2, 4, 8)
# The pixels at each edge, whose filter reaches past the image and so has other weights.
_BORDER = 2
# Below this, the border takes longer than the rest saves.
_LEAST_SIZE_FOR_SIMD = 32
_BAND_ROWS = 128
_JPEG_SCALES = (2, 4, 8)
_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_JFIF, _JFIF_LENGTH = b"\xff\xe0", 16
# JFIF, a comment, both kinds of table, a baseline frame, and a restart interval.
_PLAIN_MARKERS = frozenset(b"\xff%c" % each for each in b"\xe0\xfe\xdb\xc4\xc0\xdd")


@dataclass(frozen=True)
class Fitted:
    """Read-only height x width x channels pixels, and the facts of `Decoded` about their source."""

    pixels: Pixels
    source_size: tuple[int, int]
    has_orientation: bool
    turn: int = UPRIGHT
    bits: int | None = None


def full_size(data: bytes, how: Decoding = AS_TORCHVISION) -> Fitted:
    """The whole image, not resized."""
    decoded = decode_grey_or_rgb(data, how, draft=None)
    return _fitted(decoded.image, decoded, how)


def crop_square(
    data: bytes, size: int, how: Decoding = AS_TORCHVISION, *, resize: Resize = "exact"
) -> Fitted:
    """torchvision's ``Resize(size)`` and ``CenterCrop(size)``; pixel for pixel when exact."""
    # The bilinear filter is softer than JPEG's own reduction, and needs some pixels to spare.
    draft = size * 5 // 4 if resize == "fast" else None
    decoded = decode_grey_or_rgb(data, how, draft=draft)
    short = min(decoded.source_size)
    width, height = (int(size * side / short) for side in decoded.source_size)
    check_pixel_limit((width, height), "would be resized to")
    left, top = round((width - size) / 2), round((height - size) / 2)
    crop = _crop_fast if resize == "fast" else _crop_exact
    return _fitted(crop(decoded, width, height, left, top), decoded, how)


def stretch_square(
    data: bytes, size: int, how: Decoding = AS_TORCHVISION, *, resize: Resize = "exact"
) -> Fitted:
    """The whole image, by Pillow's bicubic filter; pixel for pixel when exact."""
    if resize == "fast" and how.channels == 3 and (reduced := reduced_square(data, size)):
        pixels, side = reduced
        return Fitted(pixels, (side, side), has_orientation=False)
    decoded = decode_grey_or_rgb(data, how, draft=size if resize == "fast" else None)
    square = decoded.image
    is_whole = decoded.box in (None, (0, 0, *square.size))
    if square.size != (size, size) or not is_whole:
        quickly = shrink_by_whole_factors(square, size) if is_whole else None
        square = quickly or square.resize((size, size), _BICUBIC, decoded.box)
    return _fitted(square, decoded, how)


def _crop_exact(source: Decoded, width: int, height: int, left: int, top: int) -> Image.Image:
    image = source.image
    if width <= height:
        return image.resize((width, height), _BILINEAR).crop((0, top, width, top + width))
    # Pillow resizes across and then down. Cropping between the two changes no pixel that is kept.
    across = image.resize((width, image.height), _BILINEAR)
    return across.crop((left, 0, left + height, image.height)).resize((height, height), _BILINEAR)


def _crop_fast(source: Decoded, width: int, height: int, left: int, top: int) -> Image.Image:
    """Resize only what is kept. The filter's weights then round a little differently."""
    x0, y0, x1, y1 = source.box or (0, 0, *source.image.size)
    size = min(width, height)
    xs = [x0 + (x1 - x0) * x / width for x in (left, left + size)]
    ys = [y0 + (y1 - y0) * y / height for y in (top, top + size)]
    return source.image.resize((size, size), _BILINEAR, (xs[0], ys[0], xs[1], ys[1]))


def _fitted(image: Image.Image, source: Decoded, how: Decoding) -> Fitted:
    pixels = np.atleast_3d(np.asarray(image if image.mode == how.mode else image.convert(how.mode)))
    return Fitted(pixels, source.source_size, source.has_orientation, source.turn, source.bits)


def shrink_by_whole_factors(image: Image.Image, size: int) -> Image.Image | None:
    """Pillow's bicubic square of a grey or RGB image, pixel for pixel, in a third of the time.

    None unless each side is 2, 4 or 8 times ``size``. Only then are the filter's weights binary
    fractions, which cykooz.resizer's 16-bit arithmetic holds exactly.
    """
    if size < _LEAST_SIZE_FOR_SIMD or any(side / size not in _WHOLE_FACTORS for side in image.size):
        return None
    if image.height > image.width:  # Pillow 13 then goes down first, which rounds differently
        return None
    try:
        import cykooz_resizer as simd
    except ImportError:  # it has no build for Linux on ARM
        return None
    kind = simd.PixelType.U8 if image.mode == "L" else simd.PixelType.U8x3
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.catmull_rom))

    def resized(pixels: bytes, width: int, height: int, new_height: int) -> bytes:
        target = simd.ImageData(size, new_height, kind)
        simd.Resizer().resize(simd.ImageData(width, height, kind, pixels), target, options)
        return bytes(target.get_buffer())

    # Across and then down, to round as Pillow does. By bands, so the image is never copied whole.
    tops = range(0, image.height, _BAND_ROWS)
    bands = (image.crop((0, y, image.width, min(y + _BAND_ROWS, image.height))) for y in tops)
    narrow = b"".join(resized(each.tobytes(), *each.size, each.height) for each in bands)
    square = Image.frombytes(image.mode, (size, size), resized(narrow, size, image.height, size))
    across, down, far = image.width // size, image.height // size, size - _BORDER
    edges = (0, 0, _BORDER, size), (far, 0, size, size), (0, 0, size, _BORDER), (0, far, size, size)
    for left, top, right, bottom in edges:
        box = (left * across, top * down, right * across, bottom * down)
        square.paste(image.resize((right - left, bottom - top), _BICUBIC, box), (left, top))
    return square


def reduced_square(data: bytes, size: int) -> tuple[Pixels, int] | None:
    """Read-only RGB pixels and the full side, of a square JPEG 2, 4 or 8 times ``size``.

    None unless it is plain, sound and in colour: Pillow judges all else. Both decode with
    libjpeg-turbo, to the same pixels, but Pillow copies them three times.
    """
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(data)
        is_fitting = height == width and width in [size * scale for scale in _JPEG_SCALES]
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
