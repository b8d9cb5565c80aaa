"""Open and load images with Pillow, strictly: every fault becomes a `DataError`.

That includes the damage which Pillow decodes without complaint, into filler or noise.
"""

import contextlib
import importlib
import io
import os
import random
import re
import struct
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import simplejpeg
from PIL import Image, ImageFile

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError
from shardsmith.core.filetypes import HEAD_BYTES, wrong_file_type
from shardsmith.core.limits import MAX_PIXELS
from shardsmith.images.sniff import TYPES, image_type

# Decoded pixels, where their decoder left them: copying them across costs a tenth of decoding.
Content = Image.Image | Pixels

_TRUNCATED = "is truncated. Replace it with a whole copy."
_SIGNS_OF_TRUNCATION = ("truncated", "not enough image data", "reached eof")

_PNG_SIGNATURE_BYTES = 8
_CANARY_PIXELS = 64
_CANARY = random.Random(0xED6E).randbytes(4 * _CANARY_PIXELS)

_END_OF_JPEG = b"\xff\xd9"
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_JPEG_FILLER = {127, 128}
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
# Baseline, extended and progressive, with either entropy coder. The other frames are lossless.
_DCT_FRAMES = b"\xc0\xc1\xc2\xc9\xca"
_LOSSLESS_FRAMES = b"\xc3\xc7\xcb\xcf"
# Of libjpeg's warnings, those that mean lost pixels. Cameras and editors cause the others, such as
# extraneous bytes before a marker, in sound images.
_LOST_PIXELS = re.compile(r"premature end of data|bad (Huffman|arithmetic) code|instead of RST")
_JPEG_BLOCK = 8


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    """The image in ``data``, with only its header read. In the block, a fault is a `DataError`."""
    kind = image_type(data)
    if kind is None:
        raise DataError(
            wrong_file_type(bytes(data[:HEAD_BYTES]))
            or f"is not a JPEG, PNG or other image that can be read: it begins with "
            f"{bytes(data[:8]).hex(' ')}. Convert it or remove it."
        )
    # Calling a plugin directly keeps out every other type, such as EPS, which runs Ghostscript.
    plugin = TYPES[kind].plugin
    reader = getattr(importlib.import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    with _STRICT, _WITHOUT_STDERR if kind == "tif" else contextlib.nullcontext():
        try:
            image = reader(io.BytesIO(data))
            check_pixel_limit(image.size, "is")
            yield image
        except DataError:
            raise
        except Exception as error:  # on damaged bytes Pillow raises nearly every built-in type
            raise DataError(_explain(error, plugin.upper())) from None


def reduce_jpeg(image: ImageFile.ImageFile, data: bytes, side: int) -> tuple[float, float] | None:
    """Have `load` decode a JPEG at a reduced scale that leaves no side under ``side``.

    Returns the width and height in fractions of a pixel, or None if it cannot be reduced.
    """
    # libjpeg does not scale a lossless JPEG, and would write past the end of the smaller image.
    reduced = image.format == "JPEG" and _is_dct(data) and image.draft(None, (side, side))
    return reduced[1][2:] if reduced else None


def load(image: ImageFile.ImageFile, data: bytes) -> None:
    """Decode the pixels of an image that was `opened` from ``data``."""
    if image.format == "PNG":
        _load_png(image, data)
    elif image.format != "JPEG":
        image.load()
    elif (content := decode_jpeg(image, data)) is not image:
        image.im, image.tile = as_image(content).im, []


def as_image(content: Content) -> Image.Image:
    return content if isinstance(content, Image.Image) else Image.fromarray(content)


def check_pixel_limit(size: tuple[int, int], verb: str) -> None:
    """Refuse a width and height past the limit, before anything is allocated for them."""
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
        return _TRUNCATED
    return f"cannot be decoded as {kind} ({cause}). Replace it, or save it again as 8-bit PNG."


def _load_png(image: ImageFile.ImageFile, data: bytes) -> None:
    """Pillow stops without a word where the compressed stream ends before the rows do."""
    _check_png_checksums(data)
    if _load_leaves(image, _CANARY):
        with opened(data) as again:  # a narrow image may equal one pattern, but not both
            if _load_leaves(again, bytes(255 - each for each in _CANARY)):
                raise DataError(_TRUNCATED)


def _load_leaves(image: ImageFile.ImageFile, pattern: bytes) -> bool:
    """Load a PNG over a pattern in the row that comes last. Returns whether it is still there."""
    # The last pass of an interlaced image has the odd rows.
    end = max(image.height // 2 * 2, 1) if image.info.get("interlace") else image.height
    place = (0, end - 1, min(image.width, _CANARY_PIXELS), end)
    canary = Image.frombytes(image.mode, (place[2], 1), pattern)
    canvas = Image.new(image.mode, image.size)
    canvas.paste(canary, place)
    image.im = canvas.im
    image.load()
    return image.crop(place).tobytes() == canary.tobytes()


def _check_png_checksums(data: bytes) -> None:
    """Check the CRCs of the pixel chunks, which are the ones that Pillow passes over."""
    start = _PNG_SIGNATURE_BYTES
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        stop = start + 8 + length
        if kind == b"IEND":
            return
        if kind == b"IDAT":
            if stop + 4 > len(data):
                raise DataError(_TRUNCATED)
            (checksum,) = struct.unpack_from(">I", data, stop)
            if zlib.crc32(memoryview(data)[start + 4 : stop]) != checksum:
                raise DataError(
                    f"is damaged: the chunk at byte {start:,} fails its checksum. "
                    "Replace it with a whole copy."
                )
        start = stop + 4


def _is_dct(jpeg: bytes) -> bool:
    """Whether its frame is of the usual, lossy kind."""
    at = 0
    while (segment := _SEGMENT.search(jpeg, at)) and segment[1] not in _LOSSLESS_FRAMES:
        if segment[1] in _DCT_FRAMES:
            return True
        at = segment.start(2) + int.from_bytes(segment[2], "big")
    return False


def decode_jpeg(image: ImageFile.ImageFile, data: bytes, allows_corrupt: bool = False) -> Content:
    """The pixels of a JPEG that was `opened` from ``data``: as a rule, an array of grey or RGB.

    Both libraries decode with libjpeg-turbo, to the same pixels, but Pillow hides its warnings.
    simplejpeg stops at the first. If that one is harmless, Pillow takes over. With
    ``allows_corrupt``, it does so after any.
    """
    pixels, warning = None, ""
    try:
        pixels = _jpeg_pixels(image, data)
    except (KeyError, ValueError) as error:
        warning = str(error)
    if pixels is not None and image.mode == "CMYK":  # which libjpeg gives inverted
        return Image.frombuffer(image.mode, image.size, pixels, "raw", "CMYK;I", 0, 1)
    if pixels is not None:
        return pixels[:, :, 0] if image.mode == "L" else pixels
    assert image.fp is not None
    scan_start = image.fp.tell()
    _load_jpeg_with_pillow(image, data, scan_start)
    if warning and not _has_restarts_in_turn(data, scan_start):  # which that warning may hide
        warning = "premature end of data segment"
    if not allows_corrupt and _LOST_PIXELS.search(warning):
        cause = warning.rpartition(": ")[2]
        raise DataError(f"is damaged: its JPEG data is corrupt ({cause}). Replace it.")
    return image


def _jpeg_pixels(image: ImageFile.ImageFile, data: bytes) -> Pixels | None:
    """Its pixels at the size of ``image``, or None if they are for Pillow to decode.

    Raises a `ValueError` if libjpeg warns.
    """
    if not _is_dct(data):
        return None
    scale = image.decoderconfig[0] if image.decoderconfig else 1
    width, height = image.size if scale > 1 else (0, 0)
    space = "GRAY" if image.mode == "L" else image.mode
    pixels: Pixels = simplejpeg.decode_jpeg(data, space, min_height=height, min_width=width)
    # Several scales give the same tiny size, and simplejpeg may have taken another than Pillow.
    is_tiny = 1 < scale < _JPEG_BLOCK and max(image.size) < _JPEG_BLOCK
    return pixels if pixels.shape[1::-1] == image.size and not is_tiny else None


def _has_restarts_in_turn(data: bytes, scan_start: int) -> bool:
    """Whether the restart markers of a scan count from 0 to 7 and round again, with none lost."""
    end = _END_OF_SCAN.search(data, scan_start)
    markers = _RESTART.findall(data, scan_start, end.start() if end else len(data))
    return all(marker[1] % 8 == place % 8 for place, marker in enumerate(markers))


def _load_jpeg_with_pillow(image: ImageFile.ImageFile, data: bytes, scan_start: int) -> None:
    """Pillow fills in grey where data stops short and was then padded or given an end marker."""
    image.decodermaxblock = len(data)  # one read, not one for each 64 KiB
    image.load()
    if data.rfind(_END_OF_JPEG, scan_start) < 0:
        raise DataError(_TRUNCATED)
    last = image.getpixel((image.width - 1, image.height - 1))
    ends_grey = _JPEG_FILLER.issuperset(last if isinstance(last, tuple) else [last])
    # It may be truly grey there. Only a scan that lacks data changes when it is given more.
    if ends_grey and (end := _END_OF_SCAN.search(data, scan_start)):
        padded = data[: end.start()] + bytes(range(1, 255)) + data[end.start() :]
        if _jpeg_thumbnail(padded) != _jpeg_thumbnail(data):
            raise DataError(_TRUNCATED)


def _jpeg_thumbnail(data: bytes) -> bytes:
    with opened(data) as image:
        reduce_jpeg(image, data, 1)
        return image.tobytes()


class _SharedSetting:
    """A process-wide setting that the first thread in applies and the last one out undoes."""

    def __init__(self, setting: Callable[[], AbstractContextManager[None]]) -> None:
        self._setting = setting
        self._undo = contextlib.ExitStack()
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._undo.close()
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(self._setting())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


@contextlib.contextmanager
def _strict() -> Iterator[None]:
    """No truncated images, no warnings, and our pixel limit in place of Pillow's."""
    before = ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS
    ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = False, MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = before


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    """libtiff prints its complaints from C, and Pillow has no switch for that."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # a closed standard error is silent already
            saved = os.dup(2)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, 2)
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 2)
            os.close(nowhere)
        yield


_STRICT = _SharedSetting(_strict)
_WITHOUT_STDERR = _SharedSetting(_without_stderr)
