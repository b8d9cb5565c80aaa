"""The one place where bytes reach Pillow, and where its faults become a `DataError`."""

import contextlib
import importlib
import io
from collections.abc import Iterator

from PIL import Image, ImageFile

from shardsmith.core.errors import DataError
from shardsmith.core.impostors import HEAD_BYTES, impostor
from shardsmith.core.limits import MAX_PIXELS
from shardsmith.images.damage import (
    TRUNCATED,
    check_jpeg,
    check_mark_is_gone,
    check_png,
    marked_canvas,
)
from shardsmith.images.guard import STRICT, WITHOUT_STDERR
from shardsmith.images.png import inflate_ahead
from shardsmith.images.sniff import image_type

# Calling a plugin directly keeps out every other type, and Pillow's own pixel limit.
_PLUGINS = {
    "jpg": "Jpeg",
    "png": "Png",
    "ppm": "Ppm",
    "pgm": "Ppm",
    "bmp": "Bmp",
    "tif": "Tiff",
    "webp": "WebP",
}
_SIGNS_OF_TRUNCATION = ("truncated", "not enough image data", "reached eof")


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    """An image with only its header read. Inside the block, any fault is a `DataError`."""
    kind = image_type(data)
    if kind is None:
        raise DataError(
            impostor(bytes(data[:HEAD_BYTES]))
            or f"is not a JPEG, PNG, PPM, PGM, BMP, TIFF or WebP picture: it begins with "
            f"{bytes(data[:8]).hex(' ')}. Convert it or remove it."
        )
    plugin = _PLUGINS[kind]
    reader = getattr(importlib.import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    with STRICT, WITHOUT_STDERR if kind == "tif" else contextlib.nullcontext():
        try:
            image = reader(io.BytesIO(data))
            check_pixels(image.size, "is")
            yield image
        except DataError:
            raise
        except Exception as error:  # on damaged bytes Pillow raises nearly every built-in type
            raise DataError(_explain(error, plugin.upper())) from None


def load(image: ImageFile.ImageFile, data: bytes) -> None:
    """Decode the pixels of an image that was `opened` from ``data``."""
    if stored_size := getattr(image, "_tile_size", None):
        # Left to allocate for itself, the TIFF plugin would apply Pillow's pixel limit.
        image.im = Image.new(image.mode, stored_size).im
    if image.format == "PNG":
        check_png(data)
        if inflate_ahead(image, data):
            image.load()
        else:
            image.im = marked_canvas(image).im
            image.load()
            check_mark_is_gone(image)
    elif image.format == "JPEG" and image.fp:
        scan_start = image.fp.tell()
        image.decodermaxblock = len(data)  # one read, not one for each 64 KiB
        image.load()
        last = image.getpixel((image.width - 1, image.height - 1))
        check_jpeg(last if isinstance(last, tuple) else [last or 0], data, scan_start)
    else:
        image.load()


def check_pixels(size: tuple[int, int], verb: str) -> None:
    """Refuse a size past the limit, before anything is allocated for it."""
    if size[0] * size[1] > MAX_PIXELS:
        raise DataError(
            f"{verb} {size[0]:,} x {size[1]:,} pixels, over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels. Shrink it or crop it."
        )


def _explain(error: Exception, kind: str) -> str:
    cause = " ".join(str(error).split())[:100] or type(error).__name__
    if isinstance(error, MemoryError):
        return "needs more memory to decode than is free. Shrink it, or use fewer workers."
    if any(sign in cause.lower() for sign in _SIGNS_OF_TRUNCATION):
        return TRUNCATED
    return f"cannot be decoded as {kind} ({cause}). Replace it, or save it again as 8-bit PNG."
