"""Decode a segmentation mask into labels, inventing none."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFile

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError, inline
from shardsmith.images.decode import (
    UPRIGHT,
    Exif,
    is_wide,
    narrowed,
    orientation_of,
    turned,
    turned_size,
)
from shardsmith.images.opening import load, opened
from shardsmith.images.resize import Fitted

Colour = tuple[int, int, int]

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
# More than any mask has on purpose. Counting stops there, so a photograph costs no more.
_COUNTED_AT_MOST = 4096
_FIX = "Renumber the labels, with 255 for pixels to ignore."
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B"}


@dataclass(frozen=True)
class Palette:
    """The name of each label, and the label of each colour. Colours may share a label."""

    names: dict[int, str]
    labels: dict[Colour, int]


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
        mask = _stored_values(image, data)
        if mask.mode == "RGB":
            _check_colours(mask, palette)
        if exif == "apply":
            own = orientation_of(image)
            mask = turned(mask, own if own != UPRIGHT else _turn_along(photo, mask.size))
        square = mask.resize((size, size), Image.Resampling.NEAREST)
        values = _labels_of(square, palette) if mask.mode == "RGB" else np.asarray(square)
        return Mask(values, mask.size, image.format == "JPEG")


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
            upright = turned(image, _turn_along(photo, image.size))
            grey = np.asarray(upright.resize((size, size), Image.Resampling.NEAREST).convert("L"))
            # Of 0 and 1, the part is 1. Of 0 and 255, it is what is brighter than JPEG's ringing.
            is_zero_and_one = grey.max() == 1 and np.asarray(image.convert("L")).max() == 1
    except DataError as error:
        raise DataError(f"has a part, {name}, that {error}") from None
    inside = grey > (0 if is_zero_and_one else 127)
    return Mask(inside.view(np.uint8), upright.size, image.format == "JPEG")


def _turn_along(photo: Fitted | None, mask_size: tuple[int, int]) -> int:
    """The orientation that keeps a mask of this size on its image."""
    if photo is None:
        return UPRIGHT
    as_it_is = _misfit(mask_size, photo.source_size)
    if_turned = _misfit(turned_size(mask_size, photo.turn), photo.source_size)
    return UPRIGHT if as_it_is < if_turned else photo.turn


def _misfit(one: tuple[int, int], other: tuple[int, int]) -> float:
    low, high = sorted((one[0] * other[1], one[1] * other[0]))
    return math.log(high / low)


def _check_colours(mask: Image.Image, palette: Palette | None) -> None:
    """Every colour must be in the palette or, without one, a grey."""
    at_most = _COUNTED_AT_MOST + (len(palette.labels) if palette else 0)
    counts = mask.getcolors(at_most)
    if counts is None:
        raise DataError(
            f"has over {at_most:,} colours, so it is a photograph, or a mask that was smoothed or "
            "saved as JPEG. Give a PNG with one colour for each label, and list them in --palette."
        )
    commonest = sorted(counts, key=lambda counted: (-counted[0], counted[1]))
    colours: list[Colour] = [colour for _, colour in commonest]  # type: ignore[misc]
    if palette is None:
        if any(len(set(colour)) > 1 for colour in colours):
            raise DataError(
                f"is a coloured mask, with the colours {inline(colours)}. "
                "Give --palette, a CSV file with the columns label, name, r, g, b."
            )
    elif unlisted := [colour for colour in colours if colour not in palette.labels]:
        raise DataError(
            f"has colours that the palette does not list: {inline(unlisted)}. "
            "Add them to the palette, or correct the mask."
        )


def _labels_of(mask: Image.Image, palette: Palette | None) -> Pixels:
    """The labels of a mask that has passed `_check_colours`."""
    if palette is None:
        return np.asarray(mask.getchannel(0))
    listed = sorted((r | g << 8 | b << 16, label) for (r, g, b), label in palette.labels.items())
    codes, labels = np.array(listed, np.uint32).T
    pixels = np.frombuffer(mask.tobytes("raw", "RGBX"), "<u4") & 0xFFFFFF
    # Masks are flat, so each run of one colour is looked up once.
    starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    runs = labels.astype(np.uint8)[np.searchsorted(codes, pixels[starts])]
    return np.repeat(runs, np.diff(starts, append=len(pixels))).reshape(mask.height, mask.width)


def _stored_values(image: ImageFile.ImageFile, data: bytes) -> Image.Image:
    """Load a mask, opened from ``data``, as grey values, palette indices or RGB colours."""
    layout, top = _layout(image), _top_value(image)
    load(image, data)
    if is_wide(image):
        return narrowed(_unscaled(image, top, 65535) if top else image, _FIX)
    if image.mode == "1":
        return _unscaled(image.convert("L"), 1, 255)
    if ";16" in layout and image.format != "BMP":  # BMP's 16 bits are a whole pixel's
        return _without_alpha(_low_bytes(image, data, layout))
    if top and top > 255:
        raise DataError("is a colour PPM of more than 8 bits. Save it as a PNG.")
    return _without_alpha(_unscaled(image, top, 255) if top else image)


def _layout(image: ImageFile.ImageFile) -> str:
    """Pillow's name for how the file lays out a pixel."""
    arguments = image.tile[0][3] if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _top_value(image: ImageFile.ImageFile) -> int | None:
    """The greatest value that the file can store, if Pillow stretches it to white."""
    if bits := re.match(r"L;([24])", _layout(image)):
        return (1 << int(bits[1])) - 1
    if image.format == "PPM" and image.tile[0][0] != "raw" and image.mode != "1":
        return int(image.tile[0][3][-1])  # type: ignore[index]
    return None


def _unscaled(image: Image.Image, top: int, white: int) -> Image.Image:
    values = (np.asarray(image).astype(np.uint32) * top + white // 2) // white
    return Image.fromarray(values.astype(np.uint8 if white == 255 else np.uint16))


def _low_bytes(high: Image.Image, data: bytes, layout: str) -> Image.Image:
    """Pillow keeps the high bytes of 16-bit colour. Told the other byte order, it keeps the low."""
    if not layout.startswith(("RGB;", "RGBA;")):
        raise DataError("has 16 bits a channel and is neither grey nor RGB. Save it in 8 bits.")
    if high.convert("RGB").getbbox():
        raise DataError(f"has 16-bit values over 255. {_FIX}")
    swapped = layout[:-1] + _OTHER_BYTE[layout[-1]]
    with opened(data) as low:
        low.tile = [
            tile._replace(
                args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
            )
            for tile in low.tile
        ]
        load(low, data)
        return low


def _without_alpha(mask: Image.Image) -> Image.Image:
    if mask.mode in ("L", "P", "RGB"):
        return mask
    plain = mask.getchannel(0) if mask.mode in ("LA", "PA") else mask.convert("RGB")
    if "A" in mask.mode and plain.getcolors(1) and not mask.getchannel("A").getcolors(1):
        raise DataError("is drawn only in its alpha channel. Save that channel as a grey PNG.")
    return plain
