"""Decode a segmentation mask into labels, inventing none."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from PIL import Image, ImageFile, ImageFilter

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError, inline
from shardsmith.images.decode import (
    UPRIGHT,
    has_16_bit_colour,
    is_wide,
    low_bytes,
    narrowed,
    orientation_of,
    pnm_maximum,
    raw_mode,
    turned,
    turned_size,
)
from shardsmith.images.opening import load, opened
from shardsmith.images.resize import Fitted

Colour = tuple[int, int, int]
Size = tuple[int, int]  # width and height
# auto: see `decode_mask`. keep: the stored numbers. threshold: 1 where brighter than mid-grey.
MaskValues = Literal["auto", "keep", "threshold"]
# How a mask is turned. never, own: not at all, or by its own EXIF tag. follow: by its own tag or,
# lacking one, as its image was, unless its shape rules that out. auto: as the shapes prove right.
Turning = Literal["never", "own", "follow", "auto"]

IGNORE = 255
# Of CelebAMask-HQ. A part's label is its place, from 1. Later parts paint over earlier ones.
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
_COLOURS_AT_MOST = 4096
_SHAPE_TOLERANCE = math.log(1.02)
_RENUMBER = "Renumber the labels, with 255 for pixels to ignore."
# The mean distance from black or white in a JPEG's 8 x 8 block: away from any edge, and near one.
_FLAT_NOISE, _RINGING = 3, 32


@dataclass(frozen=True)
class Palette:
    """The name of each label, and the label of each colour. Colours may share a label."""

    names: dict[int, str]
    labels: dict[Colour, int]


@dataclass(frozen=True, kw_only=True)
class MaskReading:
    """How all the masks of a set become labels."""

    values: MaskValues = "auto"
    palette: Palette | None = None
    relabel: Mapping[int, int] | None = None  # the label of each stored number; others are ignored
    turning: Turning = "never"


@dataclass(frozen=True)
class Mask:
    """Height x width labels, and what decoding found out about their file."""

    values: Pixels
    source_size: Size  # width and height after any turn
    is_jpeg: bool
    colours: list[Colour] = field(default_factory=list)  # by index, where indices were the labels


def decode_mask(
    data: bytes, how: MaskReading, size: Size | None = None, photo: Fitted | None = None
) -> Mask:
    """The labels of a mask, stretched to ``size`` and turned to lie on its ``photo``.

    With a palette, RGB and indexed masks go by their colours. Otherwise the stored numbers are the
    labels. A JPEG must be black and white. Values are checked at full size.
    """
    with opened(data) as image:
        mask = _stored(image, data, how.values)
        if how.palette and how.values == "auto" and mask.mode == "P":
            mask = _labels_by_colour(mask, how.palette)
        elif mask.mode == "RGB":
            _check_colours(mask, how.palette)
        else:
            mask = _relabelled(mask, how)
        mask = turned(mask, _turn(how.turning, orientation_of(image), mask.size, photo))
        small = mask.resize(size, Image.Resampling.NEAREST) if size else mask
        if small.mode != "RGB":
            values = np.asarray(small)
        elif how.palette:
            values = _look_up(small, how.palette)
        else:
            values = np.asarray(_relabelled(small.getchannel(0), how))
        return Mask(values, mask.size, image.format == "JPEG", _colour_table(mask))


def grey_levels(data: bytes, palette: Palette | None) -> set[int]:
    """The numbers that a mask stores. None count where it goes by the palette's colours."""
    with opened(data) as image:
        if palette and image.mode in ("P", "RGB", "RGBA") and image.format != "JPEG":
            return set()
        mask = _stored(image, data, "auto")
        return set(_values_in(mask.convert("L") if mask.mode in ("1", "RGB") else mask))


def merge_parts(
    parts: Mapping[str, bytes],
    order: str,
    size: Size | None,
    photo: Fitted | None = None,
    turning: Turning = "never",
) -> Mask:
    """One mask from CelebAMask-HQ's black-and-white image of each part of a face, by its name."""
    names = PART_ORDERS[order]
    if unknown := sorted(set(parts) - set(names)):
        raise DataError(
            f"has the unknown parts {inline(unknown)}. The parts are {inline(names)}. "
            "Rename or remove the others."
        )
    if not parts:
        raise DataError("has no parts. Add its masks, or remove the image.")
    painted = [
        (label, name, _part(name, parts[name], size, photo, turning))
        for label, name in enumerate(names, start=1)
        if name in parts
    ]
    _, first_name, first = painted[0]
    values = np.zeros_like(first.values)
    for label, name, part in painted:
        (width, height), (first_width, first_height) = part.source_size, first.source_size
        if width * first_height != height * first_width or part.values.shape != values.shape:
            raise DataError(
                f"has parts of different shapes: {first_name} is {first_width} x {first_height} "
                f"and {name} is {width} x {height}. Replace the wrong one."
            )
        np.maximum(values, part.values * np.uint8(label), out=values)
    return Mask(values, first.source_size, any(part.is_jpeg for _, _, part in painted))


def have_one_shape(one: Size, other: Size) -> bool:
    """Whether two widths and heights have the same ratio, to within 2%."""
    return _misfit(one, other) <= _SHAPE_TOLERANCE


def _part(
    name: str, data: bytes, size: Size | None, photo: Fitted | None, turning: Turning
) -> Mask:
    """1 where the part is."""
    try:
        with opened(data) as image:
            load(image, data)
            upright = turned(image, _turn(turning, UPRIGHT, image.size, photo))
            small = upright.resize(size, Image.Resampling.NEAREST) if size else upright
            grey = np.asarray(small.convert("L"))
            # Of 0 and 1, the part is 1. Of 0 and 255, it is what is brighter than JPEG's ringing.
            is_zero_and_one = grey.max() == 1 and np.asarray(image.convert("L")).max() == 1
    except DataError as error:
        raise DataError(f"has a part, {name}, that {error}") from None
    inside = grey > (0 if is_zero_and_one else 127)
    return Mask(inside.view(np.uint8), upright.size, image.format == "JPEG")


def _turn(turning: Turning, own: int, size: Size, photo: Fitted | None) -> int:
    """The orientation to apply to a mask that has the tag ``own``, and this stored size."""
    if turning == "never":
        return UPRIGHT
    if turning == "own" or photo is None or own == photo.turn:
        return own
    by_own, by_photos = (turned_size(size, each) for each in (own, photo.turn))
    if turning == "follow":
        fits_unturned = _misfit(size, photo.source_size) < _misfit(by_photos, photo.source_size)
        return own if own != UPRIGHT or fits_unturned else photo.turn
    # It was drawn either on the image as shown, or on the pixels as stored.
    fits_as_shown = have_one_shape(by_own, photo.source_size)
    fits_as_stored = have_one_shape(by_photos, photo.source_size)
    if fits_as_shown and fits_as_stored:
        raise DataError(
            f"has the EXIF orientation {own} where the image has {photo.turn}, and their sizes "
            "do not show which way it lies. Give --exif apply if it was drawn on the image as "
            "viewers show it, or --exif ignore if on the stored pixels."
        )
    return photo.turn if fits_as_stored else own


def _misfit(one: Size, other: Size) -> float:
    low, high = sorted((one[0] * other[1], one[1] * other[0]))
    return math.log(high / low)


def _stored(image: ImageFile.ImageFile, data: bytes, values: MaskValues) -> Image.Image:
    """Load a mask as bits, grey values, palette indices or RGB colours.

    These are the numbers in the file, also where Pillow would rescale them for display.
    """
    layout, top = raw_mode(image), pnm_maximum(image)
    if bits := re.match(r"L;([24])", layout):
        top = (1 << int(bits[1])) - 1
    load(image, data)
    if values == "threshold":
        return Image.fromarray(np.asarray(_without_alpha(image).convert("L")) > 127)
    if image.format == "JPEG" and values == "auto":
        return _black_and_white(image)
    if is_wide(image):
        return narrowed(_unscaled(image, top, 65535) if top else image, _RENUMBER)
    if has_16_bit_colour(image, layout):
        low = low_bytes(data, layout)
        if image.convert("RGB").getbbox():
            raise DataError(f"has 16-bit values over 255. {_RENUMBER}")
        return _without_alpha(low)
    if top and top > 255:
        raise DataError("is a colour PPM of more than 8 bits. Save it as a PNG.")
    return _without_alpha(_unscaled(image, top, 255) if top else image)


def _unscaled(image: Image.Image, top: int, white: int) -> Image.Image:
    values = (np.asarray(image).astype(np.uint32) * top + white // 2) // white
    return Image.fromarray(values.astype(np.uint8 if white == 255 else np.uint16))


def _without_alpha(mask: Image.Image) -> Image.Image:
    if mask.mode in ("1", "L", "P", "RGB"):
        return mask
    plain = mask.getchannel(0) if mask.mode in ("LA", "PA") else mask.convert("RGB")
    if "A" in mask.mode and plain.getcolors(1) and not mask.getchannel("A").getcolors(1):
        raise DataError("is drawn only in its alpha channel. Save that channel as a grey PNG.")
    return plain


def _black_and_white(jpeg: Image.Image) -> Image.Image:
    """The bits of a JPEG whose other greys are only the noise of its compression."""
    grey = np.asarray(jpeg.convert("L"))
    is_white = grey > 127
    noise = np.asarray(Image.fromarray(np.minimum(grey, 255 - grey)).reduce(8))
    blocks = Image.fromarray(is_white).convert("L").reduce(8)
    darkest, brightest = (
        np.asarray(blocks.filter(each)) for each in (ImageFilter.MinFilter, ImageFilter.MaxFilter)
    )
    is_flat = (darkest == 255) | (brightest == 0)
    has_faint_labels = not is_white.any() and grey.min() < grey.max()
    if has_faint_labels or (noise > np.where(is_flat, _FLAT_NOISE, _RINGING)).any():
        raise DataError(
            "is a JPEG with more in it than black and white, and compression has blurred its "
            "labels. Export it again as PNG, or give --mask-values threshold for two classes."
        )
    return Image.fromarray(is_white)


def _relabelled(mask: Image.Image, how: MaskReading) -> Image.Image:
    """The labels of a mask of bits, grey values or indices."""
    if mask.mode == "1":
        white = how.relabel.get(255, 1) if how.relabel else 1
        black = how.relabel.get(0, 0) if how.relabel else 0
        return mask.convert("L").point([black] + [white] * 255)
    if how.relabel is not None:
        table = [how.relabel.get(value, IGNORE) for value in range(256)]
        return Image.fromarray(np.asarray(mask.point(table)))
    listed = {*how.palette.names, IGNORE} if how.palette and how.values == "auto" else None
    if listed and (unlisted := sorted(set(_values_in(mask)) - listed)):
        raise DataError(
            f"has values that are no labels of the palette: {inline(unlisted)}. The palette "
            "must list every grey of the masks as a colour, or every one as a label."
        )
    return mask


def _values_in(mask: Image.Image) -> list[int]:
    return [value for value, count in enumerate(mask.histogram()) if count]


def _colour_table(mask: Image.Image) -> list[Colour]:
    flat = (mask.getpalette() or []) if mask.mode == "P" else []
    return list(zip(flat[0::3], flat[1::3], flat[2::3], strict=True))


def _labels_by_colour(indexed: Image.Image, palette: Palette) -> Image.Image:
    colours = (_colour_table(indexed) + [(0, 0, 0)] * 256)[:256]  # as Pillow shows a missing one
    _require_listed([colours[index] for index in _values_in(indexed)], palette)
    table = [palette.labels.get(colour, IGNORE) for colour in colours]
    return Image.fromarray(np.asarray(indexed.point(table)))


def _check_colours(mask: Image.Image, palette: Palette | None) -> None:
    """Every colour must be in the palette or, without one, a grey."""
    at_most = _COLOURS_AT_MOST + (len(palette.labels) if palette else 0)
    counts = mask.getcolors(at_most)
    if counts is None:
        raise DataError(
            f"has over {at_most:,} colours, so it is a photograph, or a mask that was smoothed or "
            "saved as JPEG. Give a PNG with one colour for each label, and list them in --palette."
        )
    commonest = sorted(counts, key=lambda counted: (-counted[0], counted[1]))
    colours: list[Colour] = [colour for _, colour in commonest]  # type: ignore[misc]
    if palette:
        _require_listed(colours, palette)
    elif any(len(set(colour)) > 1 for colour in colours):
        raise DataError(
            f"is a coloured mask, with the colours {inline(colours)}. "
            "Give --palette, a CSV file with the columns label, name, r, g, b."
        )


def _require_listed(colours: list[Colour], palette: Palette) -> None:
    if unlisted := [colour for colour in colours if colour not in palette.labels]:
        raise DataError(
            f"has colours that the palette does not list: {inline(unlisted)}. "
            "Add them to the palette, or correct the mask."
        )


def _look_up(mask: Image.Image, palette: Palette) -> Pixels:
    """The labels of an RGB mask that has passed `_check_colours`."""
    listed = sorted((r | g << 8 | b << 16, label) for (r, g, b), label in palette.labels.items())
    codes, labels = np.array(listed, np.uint32).T
    pixels = np.frombuffer(mask.tobytes("raw", "RGBX"), "<u4") & 0xFFFFFF
    # Masks are flat, so each run of one colour is looked up once.
    starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    runs = labels.astype(np.uint8)[np.searchsorted(codes, pixels[starts])]
    return np.repeat(runs, np.diff(starts, append=len(pixels))).reshape(mask.height, mask.width)
