"""The numbers that a mask's file stores, where Pillow would rescale them for display."""

import re

import numpy as np
from PIL import Image, ImageFile

from shardsmith.core.errors import DataError
from shardsmith.images.depth import is_wide, narrowed
from shardsmith.images.opening import load, opened

_FIX = "Renumber the labels, with 255 for pixels to ignore."
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B"}


def stored_values(image: ImageFile.ImageFile, data: bytes) -> Image.Image:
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
            ImageFile._Tile(
                codec, box, at, (swapped, *how[1:]) if isinstance(how, tuple) else swapped
            )
            for codec, box, at, how in low.tile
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
