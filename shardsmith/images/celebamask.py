"""Merge CelebAMask-HQ's black-and-white images, one for each part of a face, into one mask."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from shardsmith.core.errors import DataError, inline
from shardsmith.images.masks import Mask, turn_along
from shardsmith.images.opening import load, opened
from shardsmith.images.orientation import turned
from shardsmith.images.resize import Fitted

# A part's label is its place, from 1. Later parts paint over earlier ones.
PART_ORDERS: dict[str, tuple[str, ...]] = {
    "celebamask": (
        *("skin", "nose", "eye_g", "l_eye", "r_eye", "l_brow", "r_brow", "l_ear", "r_ear"),
        *("mouth", "u_lip", "l_lip", "hair", "hat", "ear_r", "neck_l", "neck", "cloth"),
    ),
    "bisenet": (
        *("skin", "l_brow", "r_brow", "l_eye", "r_eye", "eye_g", "l_ear", "r_ear", "ear_r"),
        *("nose", "mouth", "u_lip", "l_lip", "neck", "neck_l", "cloth", "hair", "hat"),
    ),
}


def merge_parts(
    parts: Mapping[str, bytes], order: str, size: int, *, photo: Fitted | None = None
) -> Mask:
    """One mask from the encoded image of each part, turned as its ``photo`` was."""
    names = PART_ORDERS[order]
    if unknown := sorted(set(parts) - set(names)):
        raise DataError(
            f"has the unknown parts {inline(unknown)}. The parts are {inline(names)}. "
            "Rename or remove the others."
        )
    if not parts:
        raise DataError("has no parts. Add its masks, or remove the picture.")
    painted = [
        (label, name, _part(name, parts[name], size, photo))
        for label, name in enumerate(names, start=1)
        if name in parts
    ]
    _, first_name, first = painted[0]
    values = np.zeros((size, size), np.uint8)
    for label, name, part in painted:
        (width, height), (first_width, first_height) = part.source_size, first.source_size
        if width * first_height != height * first_width:
            raise DataError(
                f"has parts of different shapes: {first_name} is {first_width} x {first_height} "
                f"and {name} is {width} x {height}. Replace the wrong one."
            )
        np.maximum(values, part.values * np.uint8(label), out=values)
    return Mask(values, first.source_size, any(part.is_jpeg for _, _, part in painted))


def _part(name: str, data: bytes, size: int, photo: Fitted | None) -> Mask:
    """1 where the part is."""
    try:
        with opened(data) as image:
            load(image, data)
            upright = turned(image, turn_along(photo, image.size))
            grey = np.asarray(upright.resize((size, size), Image.Resampling.NEAREST).convert("L"))
            # Of 0 and 1, the part is 1. Of 0 and 255, it is what is brighter than JPEG's ringing.
            is_zero_and_one = grey.max() == 1 and np.asarray(image.convert("L")).max() == 1
    except DataError as error:
        raise DataError(f"has a part, {name}, that {error}") from None
    inside = grey > (0 if is_zero_and_one else 127)
    return Mask(inside.view(np.uint8), upright.size, image.format == "JPEG")
