"""Images to what an output format takes: the same bytes, pixels, or a new encoding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError
from shardsmith.core.index import RawPixels, Rejection
from shardsmith.core.params import option
from shardsmith.core.progress import counted, log
from shardsmith.images.decode import Exif, decode, encode_jpeg, encode_png
from shardsmith.images.resize import Resize, crop_square
from shardsmith.images.sniff import ends_whole, image_type
from shardsmith.transforms.base import RecordTransform, Remark, Tally

# The parameters of every pipeline that decodes.
RESIZE = option("exact", "exact decodes every pixel; fast may decode a JPEG at a reduced scale")
EXIF = option("ignore", "whether to turn decoded images by their EXIF orientation")

IGNORED_ORIENTATION = "ignored orientation"


@dataclass(frozen=True)
class CheckedCopy(RecordTransform):
    """Leaves an encoded image as it is. Only one that may be cut short is decoded, to see."""

    @property
    def is_slow(self) -> bool:
        return False

    def __call__(self, payloads: Sequence[Any], rows: Ints, remark: Remark) -> Sequence[Any]:
        are_whole = Rejection not in set(map(type, payloads)) and all(map(ends_whole, payloads))
        return payloads if are_whole else super().__call__(payloads, rows, remark)

    def convert(self, payload: Any, remark: Callable[[str], None]) -> Any:
        if not ends_whole(payload):
            decode(bytes(payload))
        return payload


@dataclass(frozen=True, kw_only=True)
class ToPixels(RecordTransform):
    """Height x width x channels. Images are fitted to a square only if ``fits`` is set."""

    width: int
    height: int
    fits: bool = True
    resize: Resize = "exact"
    exif: Exif = "ignore"
    raw: RawPixels | None = None

    @property
    def output_bytes(self) -> int:
        return 3 * self.width * self.height

    @property
    def is_slow(self) -> bool:
        return self.fits or self.raw is None

    def convert(self, payload: bytes, remark: Callable[[str], None]) -> Pixels:
        if self.raw and not self.fits:
            return self.raw.image(payload)
        encoded = _png(self.raw.image(payload)) if self.raw else payload
        if self.fits:
            fitted = crop_square(encoded, self.width, resize=self.resize, exif=self.exif)
            pixels, has_orientation = fitted.pixels, fitted.has_orientation
        else:
            decoded = decode(encoded, exif=self.exif)
            pixels, has_orientation = np.asarray(decoded.image), decoded.has_orientation
        if pixels.shape[:2] != (self.height, self.width):
            raise DataError(
                f"is {pixels.shape[1]} x {pixels.shape[0]}, but the others are "
                f"{self.width} x {self.height}. Set size."
            )
        if has_orientation and self.exif == "ignore":
            remark(IGNORED_ORIENTATION)
        return pixels


@dataclass(frozen=True)
class Reencode(RecordTransform):
    """A JPEG stays a JPEG. All else becomes a PNG, which loses nothing."""

    pixels: ToPixels

    @property
    def output_bytes(self) -> int:
        return self.pixels.output_bytes // (1 if self.pixels.raw else 4)

    def convert(self, payload: bytes, remark: Callable[[str], None]) -> bytes:
        is_jpeg = self.pixels.raw is None and image_type(payload) == "jpg"
        return (encode_jpeg if is_jpeg else _png)(self.pixels.convert(payload, remark))


def warn_of_orientation(source: Path, remarks: Mapping[str, Tally]) -> None:
    if tally := remarks.get(IGNORED_ORIENTATION):
        log.warning(
            "%s: the EXIF orientation of %s, such as %s, is ignored, as torchvision ignores it. "
            "Set exif to apply to turn them.",
            *(source, counted(tally.count, "image"), tally.first),
        )


def _png(pixels: Pixels) -> bytes:
    return encode_png(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
