"""Decode a picture and fit it to a square, by cropping or by stretching."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.images.decode import Decoded, decode_grey_or_rgb
from shardsmith.images.opening import check_pixels
from shardsmith.images.orientation import UPRIGHT, Exif

Resize = Literal["exact", "fast"]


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
    decoded = decode_grey_or_rgb(data, exif=exif, draft=size if resize == "fast" else None)
    short = min(decoded.source_size)
    width, height = (int(size * side / short) for side in decoded.source_size)
    check_pixels((width, height), "would be resized to")
    left, top = round((width - size) / 2), round((height - size) / 2)
    whole = decoded.image.resize((width, height), Image.Resampling.BILINEAR)
    return _fitted(whole.crop((left, top, left + size, top + size)), decoded)


def stretch_square(
    data: bytes, size: int, *, resize: Resize = "exact", exif: Exif = "ignore"
) -> Fitted:
    """The whole picture, by Pillow's bicubic filter; pixel for pixel when exact."""
    decoded = decode_grey_or_rgb(data, exif=exif, draft=size if resize == "fast" else None)
    return _fitted(decoded.image.resize((size, size), Image.Resampling.BICUBIC), decoded)


def _fitted(square: Image.Image, source: Decoded) -> Fitted:
    pixels = np.asarray(square if square.mode == "RGB" else square.convert("RGB"))
    return Fitted(pixels, source.source_size, source.has_orientation, source.turn)
