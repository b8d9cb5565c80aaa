"""Encoded images to 8-bit pixels, and back."""

import io
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError
from shardsmith.images.opening import load, opened

Exif = Literal["ignore", "apply"]
Box = tuple[float, float, float, float]

UPRIGHT = 1
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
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


def check_decodes(data: bytes) -> tuple[int, int]:
    """Width and height, or a `DataError` if `decode` would raise one. A JPEG is read at 1/8."""
    return decode_grey_or_rgb(data, exif="ignore", draft=1).source_size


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


def orientation_of(image: Image.Image) -> int:
    """The orientation, 1 to 8, of a loaded image. Pillow has turned a TIFF upright by then."""
    if image.format == "TIFF":
        return UPRIGHT
    try:
        found = image.getexif().get(_ORIENTATION_TAG)
        return int(found) if found is not None and found in _TURNS else UPRIGHT
    except Exception:  # damaged metadata does not spoil the pixels
        return UPRIGHT


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image if orientation == UPRIGHT else image.transpose(_TURNS[orientation])


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size


def turned_box(corner: tuple[float, float], size: tuple[int, int], orientation: int) -> Box:
    """Where the area from the origin to ``corner`` lies once an image of ``size`` is turned."""
    (x, y), (width, height) = corner, size
    left, right = (width - x, width) if orientation in (2, 3, 7, 8) else (0, x)
    top, bottom = (height - y, height) if orientation in (3, 4, 6, 7) else (0, y)
    return (top, left, bottom, right) if orientation >= 5 else (left, top, right, bottom)


def is_wide(image: Image.Image) -> bool:
    """Whether Pillow holds this as one channel of more than 8 bits."""
    return image.mode[0] in "IF"


def as_grey_or_rgb(image: Image.Image) -> Image.Image:
    """What ``convert("RGB")`` gives, as one channel if grey; of 16-bit grey, the high byte."""
    if image.mode in ("L", "RGB"):
        return image
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if is_wide(image):  # signed, 32-bit or floating-point: nothing says which value is white
        return narrowed(image, "Scale it to 8 or 16 bits without sign.")
    return image.convert("RGB")


def narrowed(image: Image.Image, fix: str) -> Image.Image:
    """A wide image with the same values in 8 bits, or an error if they do not fit."""
    values = np.asarray(image)
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
        misfits = narrow != values
    if misfits.any():
        y, x = divmod(int(misfits.argmax()), image.width)
        raise DataError(
            f"has the value {values[y, x]!s} at x={x}, y={y}, "
            f"but only whole numbers from 0 to 255 fit. {fix}"
        )
    return Image.fromarray(narrow)
