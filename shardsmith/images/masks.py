"""Decode a segmentation mask into labels, inventing none."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.images.colours import check_colours, labels_of
from shardsmith.images.opening import opened
from shardsmith.images.orientation import UPRIGHT, Exif, orientation_of, turned, turned_size
from shardsmith.images.palette import Palette
from shardsmith.images.resize import Fitted
from shardsmith.images.stored import stored_values


@dataclass(frozen=True)
class Mask:
    """size x size labels, and the width and height of their source after any turn."""

    values: Pixels
    source_size: tuple[int, int]
    is_jpeg: bool


def decode_mask(
    data: bytes,
    *,
    palette: Palette | None,
    size: int,
    exif: Exif = "ignore",
    photo: Fitted | None = None,
) -> Mask:
    """A mask stretched to the square. Its values are checked at full size.

    With ``exif="apply"`` a mask follows its own orientation tag. Lacking one it is turned as its
    ``photo`` was, unless its shape shows that it was drawn on the upright image.
    """
    with opened(data) as image:
        mask = stored_values(image, data)
        if mask.mode == "RGB":
            check_colours(mask, palette)
        if exif == "apply":
            own = orientation_of(image)
            mask = turned(mask, own if own != UPRIGHT else turn_along(photo, mask.size))
        square = mask.resize((size, size), Image.Resampling.NEAREST)
        values = labels_of(square, palette) if mask.mode == "RGB" else np.asarray(square)
        return Mask(values, mask.size, image.format == "JPEG")


def turn_along(photo: Fitted | None, mask_size: tuple[int, int]) -> int:
    """The orientation that keeps a mask of this size on its image."""
    if photo is None:
        return UPRIGHT
    as_it_is = _misfit(mask_size, photo.source_size)
    if_turned = _misfit(turned_size(mask_size, photo.turn), photo.source_size)
    return UPRIGHT if as_it_is < if_turned else photo.turn


def _misfit(one: tuple[int, int], other: tuple[int, int]) -> float:
    low, high = sorted((one[0] * other[1], one[1] * other[0]))
    return math.log(high / low)
