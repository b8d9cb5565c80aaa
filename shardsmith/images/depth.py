"""Bring images of any mode and bit depth down to 8 bits, never by clipping."""

import numpy as np
from PIL import Image

from shardsmith.core.errors import DataError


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
