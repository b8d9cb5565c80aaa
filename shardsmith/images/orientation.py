"""EXIF orientation: reading it, and turning an image upright."""

from typing import Literal

from PIL import Image

Exif = Literal["ignore", "apply"]
Box = tuple[float, float, float, float]

UPRIGHT = 1
_TAG = 0x0112
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation_of(image: Image.Image) -> int:
    """The orientation, 1 to 8, of a loaded image. Pillow has turned a TIFF upright by then."""
    if image.format == "TIFF":
        return UPRIGHT
    try:
        found = image.getexif().get(_TAG)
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
