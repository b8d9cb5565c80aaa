"""Encoded images to 8-bit pixels, and back."""

import io
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError
from shardsmith.images.opening import Content, as_image, decode_jpeg, load, opened, reduce_jpeg

Exif = Literal["ignore", "apply"]
Background = Literal["white", "black", "none"]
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
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B"}
_JPEG_QUALITY = 95


class _BlankError(DataError):
    """An image that its background hides."""


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How a file becomes pixels. The defaults give what torchvision's loader does."""

    exif: Exif = "ignore"
    background: Background = "none"  # what shows through where the image is transparent
    bit_depth: int | None = None  # how many of a 16-bit image's bits are in use
    channels: int = 3
    allows_corrupt: bool = False  # see `decode_jpeg`

    @property
    def mode(self) -> str:
        return "L" if self.channels == 1 else "RGB"


AS_TORCHVISION = Decoding()


@dataclass(frozen=True)
class Decoded:
    """An image, and what decoding found out about its file."""

    content: Content
    source_size: tuple[int, int]  # the full width and height, after any turn
    has_orientation: bool
    turn: int = UPRIGHT  # the orientation that was applied
    bits: int | None = None  # how many its brightest value needs, if it has 16 a channel
    box: Box | None = None  # of a reduced image, less the part of a pixel that pads it

    @cached_property
    def image(self) -> Image.Image:
        return as_image(self.content)


def decode(data: bytes, how: Decoding = AS_TORCHVISION, *, draft: int | None = None) -> Decoded:
    """The image in RGB or grey. With ``draft``, a JPEG may come smaller, but no side under that."""
    decoded = decode_grey_or_rgb(data, how, draft=draft)
    if decoded.image.mode == how.mode:
        return decoded
    return replace(decoded, content=decoded.image.convert(how.mode))


def decode_grey_or_rgb(data: bytes, how: Decoding, *, draft: int | None) -> Decoded:
    """As `decode`, but grey stays one channel, which is quicker to resize."""
    with opened(data) as image:
        full_size = image.size
        reduced = reduce_jpeg(image, data, draft) if draft else None
        content, bits = _load_in_8_bits(image, data, how)
        orientation = orientation_of(image)
        turn = orientation if how.exif == "apply" else UPRIGHT
        if isinstance(content, Image.Image) or how.channels == 1 or turn != UPRIGHT:
            plain = _flattened(as_image(content), how.background)
            content = turned(plain.convert("L") if how.channels == 1 else plain, turn)
        return Decoded(
            content,
            turned_size(full_size if reduced else image.size, turn),
            orientation != UPRIGHT,
            turn,
            bits,
            _turned_box(reduced, image.size, turn) if reduced else None,
        )


def decode_as_seen(data: bytes) -> Image.Image:
    """The image in RGB, laid on white where it is transparent, or on black if white hides it.

    A corrupt JPEG comes as a viewer shows it: finding those is for a build and for `validate`.
    """
    try:
        return decode(data, Decoding(background="white", allows_corrupt=True)).image
    except _BlankError:
        return decode(data, Decoding(background="black")).image


def as_png(data: bytes) -> bytes:
    """Another type of file as a PNG, as it is seen. 16-bit grey and an orientation are kept."""
    with opened(data) as image:
        load(image, data)
        is_deep, orientation = _is_16_bit_grey(image), orientation_of(image)
        pixels = np.asarray(image, np.uint16) if is_deep else np.asarray(decode_as_seen(data))
    exif = Image.Exif()
    exif[_ORIENTATION_TAG] = orientation
    return _encode(pixels, "PNG", exif=b"" if orientation == UPRIGHT else exif.tobytes())


def check_decodes(data: bytes) -> tuple[int, int]:
    """Width and height, or a `DataError` if `decode` would raise one. A JPEG is read at 1/8."""
    return decode_grey_or_rgb(data, AS_TORCHVISION, draft=1).source_size


def is_plain(data: bytes) -> bool:
    """Whether this is a JPEG or PNG that every decoder shows alike: 8 bits, opaque and upright."""
    with opened(data) as image:
        is_simple = image.format in ("JPEG", "PNG") and raw_mode(image) in ("L", "RGB")
        return is_simple and not image.has_transparency_data and orientation_of(image) == UPRIGHT


def dimensions(data: bytes, exif: Exif = "ignore") -> tuple[int, int]:
    """Width and height after any turn, from the header alone."""
    with opened(data) as image:
        return turned_size(image.size, orientation_of(image) if exif == "apply" else UPRIGHT)


def encode_png(pixels: Pixels) -> bytes:
    """A PNG of H x W x 3, H x W x 1 or H x W pixels."""
    return _encode(pixels, "PNG")


def encode_jpeg(pixels: Pixels) -> bytes:
    """A JPEG, of quality 95, of H x W x 3, H x W x 1 or H x W pixels."""
    return _encode(pixels, "JPEG", quality=_JPEG_QUALITY)


def _encode(pixels: NDArray[Any], kind: str, **settings: int | bytes) -> bytes:
    encoded = io.BytesIO()
    plain = pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels
    Image.fromarray(np.ascontiguousarray(plain)).save(encoded, kind, **settings)
    return encoded.getvalue()


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8, of a loaded image. Pillow has turned a TIFF upright by then."""
    if image.format == "TIFF":
        return UPRIGHT
    try:
        found = image.getexif().get(_ORIENTATION_TAG)
        return int(found) if found is not None and found in _TURNS else UPRIGHT
    except Exception:  # damaged metadata does not spoil the pixels
        return UPRIGHT


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """The image as it is meant to be seen, given its EXIF orientation."""
    return image if orientation == UPRIGHT else image.transpose(_TURNS[orientation])


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size


def _turned_box(corner: tuple[float, float], size: tuple[int, int], orientation: int) -> Box:
    """Where the area from the origin to ``corner`` lies once an image of ``size`` is turned."""
    (x, y), (width, height) = corner, size
    left, right = (width - x, width) if orientation in (2, 3, 7, 8) else (0, x)
    top, bottom = (height - y, height) if orientation in (3, 4, 6, 7) else (0, y)
    return (top, left, bottom, right) if orientation >= 5 else (left, top, right, bottom)


def _flattened(image: Image.Image, background: Background) -> Image.Image:
    """Grey or RGB, laid on the background. With none, alpha is dropped."""
    if background == "none" or not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    layer = image.convert("RGBA")
    flat = Image.new("RGB", image.size, background)
    flat.paste(layer, mask=layer)
    if flat.getcolors(1) and not layer.getcolors(1):
        other = "black" if background == "white" else "white"
        raise _BlankError(
            f"is partly transparent, and comes out blank on {background}. "
            f"Set background to {other} or none."
        )
    return flat


def _load_in_8_bits(
    image: ImageFile.ImageFile, data: bytes, how: Decoding
) -> tuple[Content, int | None]:
    """The loaded image and, if it has 16 bits a channel, how many of them it uses."""
    if image.format == "JPEG":
        return decode_jpeg(image, data, how.allows_corrupt), None
    layout, is_stretched = raw_mode(image), pnm_maximum(image) is not None
    load(image, data)
    bit_depth = how.bit_depth
    if _is_16_bit_grey(image):
        return _scaled(np.asarray(image), 16 if is_stretched else bit_depth or 16)
    if is_wide(image):  # signed, 32-bit or floating-point: nothing says which value is white
        if bit_depth and image.mode == "I":
            return _scaled(np.asarray(image), bit_depth)
        return narrowed(image, "Scale it to 8 or 16 bits without sign."), None
    if not has_16_bit_colour(image, layout):
        return image, None
    high = np.asarray(image.convert("RGB"))
    if bit_depth in (None, 16):
        return image, 8 + int(high.max()).bit_length()
    low = np.asarray(low_bytes(data, layout).convert("RGB"))
    scaled, bits = _scaled(high.astype(np.uint16) << 8 | low, bit_depth or 16)
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled, bits


def _scaled(values: NDArray[Any], bit_depth: int) -> tuple[Image.Image, int]:
    """The highest 8 of ``bit_depth`` bits, and how many bits the greatest value needs."""
    least, greatest = int(values.min()), int(values.max())
    if least < 0 or greatest >> bit_depth:
        raise DataError(
            f"has values from {least:,} to {greatest:,}, but bit_depth {bit_depth} allows "
            f"0 to {2**bit_depth - 1:,}. Raise it, or scale the image."
        )
    return Image.fromarray((values >> bit_depth - 8).astype(np.uint8)), greatest.bit_length()


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")


def is_wide(image: Image.Image) -> bool:
    """Whether Pillow holds this as one channel of more than 8 bits."""
    return image.mode[0] in "IF"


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


def raw_mode(image: ImageFile.ImageFile) -> str:
    """Pillow's name for how the file lays out a pixel, such as RGB;16B. Ask before loading."""
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def pnm_maximum(image: ImageFile.ImageFile) -> int | None:
    """The value that a PGM or PPM declares as white, if Pillow rescales it. Ask before loading."""
    if image.format != "PPM" or image.mode == "1":
        return None
    codec, _, _, arguments = image.tile[0]
    return int(arguments[-1]) if codec != "raw" and isinstance(arguments, tuple) else None


def has_16_bit_colour(image: Image.Image, layout: str) -> bool:
    """Whether Pillow holds only the high bytes of an image whose `raw_mode` was ``layout``."""
    return ";16" in layout and image.format in ("PNG", "TIFF") and not is_wide(image)


def low_bytes(data: bytes, layout: str) -> Image.Image:
    """What Pillow drops of 16-bit colour. Told the other byte order, it keeps just that."""
    if not layout.startswith(("RGB;", "RGBA;")):
        raise DataError("has 16 bits a channel and is neither grey nor RGB. Save it in 8 bits.")
    swapped = layout[:-1] + _OTHER_BYTE_ORDER[layout[-1]]
    with opened(data) as low:
        low.tile = [
            tile._replace(
                args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
            )
            for tile in low.tile
        ]
        load(low, data)
        return low
