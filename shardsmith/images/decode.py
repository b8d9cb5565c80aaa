"""Bytes to RGB images, and back.

Throughout this package the message of a `DataError` is a predicate, such as "is truncated. ...":
the caller puts the name of the file or record before it.
"""

import io
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.images.depth import as_grey_or_rgb
from shardsmith.images.opening import load, opened
from shardsmith.images.orientation import (
    UPRIGHT,
    Box,
    Exif,
    orientation_of,
    turned,
    turned_box,
    turned_size,
)

_JPEG_QUALITY = 95


@dataclass(frozen=True)
class Decoded:
    """An image, its full width and height after any turn, and what its EXIF tag said."""

    image: Image.Image
    source_size: tuple[int, int]
    has_orientation: bool
    turn: int = UPRIGHT  # the orientation that was applied
    box: Box | None = None  # of a reduced image, less the part of a pixel that pads it


def decode(data: bytes, *, exif: Exif = "ignore", draft: int | None = None) -> Decoded:
    """The image in RGB. With ``draft``, a JPEG may come smaller, but no side under that."""
    decoded = decode_grey_or_rgb(data, exif=exif, draft=draft)
    if decoded.image.mode == "RGB":
        return decoded
    return replace(decoded, image=decoded.image.convert("RGB"))


def decode_grey_or_rgb(data: bytes, *, exif: Exif, draft: int | None) -> Decoded:
    """As `decode`, but grey stays one channel, which is quicker to resize."""
    with opened(data) as image:
        full_size = image.size
        reduced = image.draft(None, (draft, draft)) if draft else None
        load(image, data)
        orientation = orientation_of(image)
        turn = orientation if exif == "apply" else UPRIGHT
        return Decoded(
            turned(as_grey_or_rgb(image), turn),
            turned_size(full_size if reduced else image.size, turn),
            orientation != UPRIGHT,
            turn,
            turned_box(reduced[1][2:], image.size, turn) if reduced else None,
        )


def dimensions(data: bytes, exif: Exif = "ignore") -> tuple[int, int]:
    """Width and height after any turn, from the header alone."""
    with opened(data) as image:
        return turned_size(image.size, orientation_of(image) if exif == "apply" else UPRIGHT)


def encode_png(pixels: Pixels) -> bytes:
    """A PNG of H x W x 3 or H x W pixels."""
    return _encode(pixels, "PNG")


def encode_jpeg(pixels: Pixels) -> bytes:
    """A JPEG, of quality 95, of H x W x 3 or H x W pixels."""
    return _encode(pixels, "JPEG", quality=_JPEG_QUALITY)


def _encode(pixels: Pixels, kind: str, **settings: int) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(encoded, kind, **settings)
    return encoded.getvalue()
