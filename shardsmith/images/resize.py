"""Decode an image and fit it to a square, by cropping or by stretching."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.images.decode import AS_TORCHVISION, UPRIGHT, Decoded, Decoding, decode_grey_or_rgb
from shardsmith.images.opening import Content, check_pixel_limit

Resize = Literal["exact", "fast"]

_BILINEAR, _BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
_WHOLE_FACTORS = {2, 4, 8}
# The pixels at each edge, whose filter reaches past the image and so has other weights.
_BORDER = 2
# Below this, the border takes longer than the rest saves.
_LEAST_SIZE_FOR_SIMD = 32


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
    return _fitted(decoded.content, decoded, how)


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
    decoded = decode_grey_or_rgb(data, how, draft=size if resize == "fast" else None)
    return _fitted(_stretched(decoded, size), decoded, how)


def _stretched(source: Decoded, size: int) -> Content:
    own = _size_of(source.content)
    if source.box in (None, (0, 0, *own)):
        if own == (size, size):
            return source.content
        if (square := shrink_by_whole_factors(source.content, size)) is not None:
            return square
    return source.image.resize((size, size), _BICUBIC, source.box)


def _size_of(content: Content) -> tuple[int, int]:
    return content.size if isinstance(content, Image.Image) else (content.shape[1], len(content))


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


def _fitted(content: Content, source: Decoded, how: Decoding) -> Fitted:
    pixels = np.asarray(content)
    if pixels.ndim == 2:
        pixels = np.dstack([pixels] * how.channels)
    pixels.flags.writeable = False
    return Fitted(pixels, source.source_size, source.has_orientation, source.turn, source.bits)


def shrink_by_whole_factors(image: Content, size: int) -> Pixels | None:
    """Pillow's bicubic square of a grey or RGB image, pixel for pixel, in a quarter of the time.

    None unless each side is 2, 4 or 8 times ``size``. Only then are the filter's weights binary
    fractions, which cykooz.resizer's 16-bit arithmetic holds exactly.
    """
    width, height = _size_of(image)
    if size < _LEAST_SIZE_FOR_SIMD or not {width / size, height / size} <= _WHOLE_FACTORS:
        return None
    if height > width:  # Pillow 13 then goes down first, which rounds differently
        return None
    try:
        import cykooz_resizer as simd
    except ImportError:  # it has no build for Linux on ARM
        return None
    pixels = np.asarray(image)
    kind = simd.PixelType.U8 if pixels.ndim == 2 else simd.PixelType.U8x3
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.catmull_rom))
    # Across and then down, to round as Pillow does.
    narrow, small = simd.ImageData(size, height, kind), simd.ImageData(size, size, kind)
    simd.Resizer().resize(simd.ImageData(width, height, kind, pixels.tobytes()), narrow, options)
    simd.Resizer().resize(narrow, small, options)
    square = np.frombuffer(small.get_buffer(), np.uint8).reshape(size, size, *pixels.shape[2:])
    return _with_pillows_border(square, pixels)


def _with_pillows_border(square: Pixels, source: Pixels) -> Pixels:
    """A copy of ``square`` whose border Pillow has made, from opposite edges laid side by side."""
    size, border = len(square), [*range(-_BORDER, _BORDER)]
    # Of each edge, twice the border's width: as far as the filter reaches.
    rows, columns = (2 * _BORDER * side // size for side in source.shape[:2])
    sides = _bicubic(np.hstack([source[:, :columns], source[:, -columns:]]), 4 * _BORDER, size)
    ends = _bicubic(np.vstack([source[:rows], source[-rows:]]), size, 4 * _BORDER)
    whole = square.copy()
    whole[:, border], whole[border] = sides[:, border], ends[border]
    return whole


def _bicubic(pixels: Pixels, width: int, height: int) -> Pixels:
    across = Image.fromarray(pixels).resize((width, len(pixels)), _BICUBIC)
    return np.asarray(across.resize((width, height), _BICUBIC))
