"""Decode an image and fit it to a square, by cropping or by stretching."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.images.decode import Decoded, decode_grey_or_rgb
from shardsmith.images.opening import check_pixels
from shardsmith.images.orientation import UPRIGHT, Exif
from shardsmith.images.reduced import reduced_square

Resize = Literal["exact", "fast"]

_BILINEAR = Image.Resampling.BILINEAR


@dataclass(frozen=True)
class Fitted:
    """Read-only size x size x 3 pixels, and the facts of `Decoded` about their source."""

    pixels: Pixels
    source_size: tuple[int, int]
    has_orientation: bool
    turn: int = UPRIGHT


def crop_square(
    data: bytes, size: int, *, resize: Resize = "exact", exif: Exif = "ignore"
) -> Fitted:
    """torchvision's ``Resize(size)`` and ``CenterCrop(size)``; pixel for pixel when exact."""
    # The bilinear filter is softer than JPEG's own reduction, and needs some pixels to spare.
    draft = size * 5 // 4 if resize == "fast" else None
    decoded = decode_grey_or_rgb(data, exif=exif, draft=draft)
    short = min(decoded.source_size)
    width, height = (int(size * side / short) for side in decoded.source_size)
    check_pixels((width, height), "would be resized to")
    left, top = round((width - size) / 2), round((height - size) / 2)
    crop = _crop_fast if resize == "fast" else _crop_exact
    return _fitted(crop(decoded, width, height, left, top), decoded)


def stretch_square(
    data: bytes, size: int, *, resize: Resize = "exact", exif: Exif = "ignore"
) -> Fitted:
    """The whole image, by Pillow's bicubic filter; pixel for pixel when exact."""
    if resize == "fast" and (reduced := reduced_square(data, size)):
        pixels, side = reduced
        return Fitted(pixels, (side, side), has_orientation=False)
    decoded = decode_grey_or_rgb(data, exif=exif, draft=size if resize == "fast" else None)
    square = decoded.image
    if square.size != (size, size) or decoded.box not in (None, (0, 0, size, size)):
        square = square.resize((size, size), Image.Resampling.BICUBIC, decoded.box)
    return _fitted(square, decoded)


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


def _fitted(square: Image.Image, source: Decoded) -> Fitted:
    pixels = np.asarray(square if square.mode == "RGB" else square.convert("RGB"))
    return Fitted(pixels, source.source_size, source.has_orientation, source.turn)
