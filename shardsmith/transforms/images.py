"""Images to what an output format takes: the same bytes, pixels, or a new encoding."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError
from shardsmith.core.index import RawPixels, Rejection
from shardsmith.core.params import Params, between, option
from shardsmith.core.progress import counted, log
from shardsmith.images.decode import (
    AS_TORCHVISION,
    Background,
    Decoding,
    Exif,
    as_png,
    check_decodes,
    encode_jpeg,
    encode_png,
)
from shardsmith.images.resize import Fitted, Resize, crop_square, full_size
from shardsmith.images.sniff import TORCHVISION_EXTENSIONS, ends_whole, image_type
from shardsmith.transforms.base import RecordTransform, Remark, Tally

CHANNELS = option(3, "1 stores grey images as one channel, and makes others grey", released=3)

MADE_PNG = "is stored as a PNG"
_IGNORED_ORIENTATION = "ignored orientation"
_BITS = "bits "
_DIM_BITS = 12


@dataclass(frozen=True, kw_only=True)
class PixelParams(Params):
    """The parameters of every pipeline that decodes images."""

    resize: Resize = option(
        "exact", "exact decodes every pixel; fast may decode a JPEG at a reduced scale"
    )
    background: Background = option(
        "white", "what transparent images are laid on; none drops alpha", released="none"
    )
    bit_depth: int | None = option(
        None, "how many bits the 16-bit images use", between(8, 16), released=None
    )

    def decoding(self, exif: Exif, channels: Literal[1, 3] = 3) -> Decoding:
        return Decoding(
            exif=exif, background=self.background, bit_depth=self.bit_depth, channels=channels
        )


@dataclass(frozen=True)
class CheckedCopy(RecordTransform):
    """Leaves an encoded image as it is, unless it does not decode.

    ``undecodable`` has the reason for each such row, where all have been tried. Otherwise only an
    image that may be cut short is decoded, to see. A type that torchvision would pass over, such
    as GIF, becomes a PNG. ``mean_bytes`` is set where there are such, since sizes then change.
    """

    undecodable: Mapping[int, str] | None = None
    mean_bytes: int | None = None

    @property
    def output_bytes(self) -> int | None:
        return self.mean_bytes

    @property
    def is_slow(self) -> bool:
        return False

    def __call__(self, payloads: Sequence[Any], rows: Ints, remark: Remark) -> Sequence[Any]:
        if reasons := self.undecodable:
            pairs = zip(payloads, rows.tolist(), strict=True)
            payloads = [Rejection(reasons[row]) if row in reasons else each for each, row in pairs]
        are_whole = Rejection not in set(map(type, payloads)) and all(map(ends_whole, payloads))
        return payloads if are_whole else super().__call__(payloads, rows, remark)

    def convert(self, payload: Any, remark: Callable[[str], None]) -> Any:
        if f".{image_type(payload)}" not in TORCHVISION_EXTENSIONS:
            remark(MADE_PNG)
            return as_png(bytes(payload))
        if self.undecodable is None and not ends_whole(payload):
            check_decodes(bytes(payload))
        return payload


@dataclass(frozen=True, kw_only=True)
class ToPixels(RecordTransform):
    """Height x width x channels. Images are fitted to a square only if ``fits`` is set."""

    width: int
    height: int
    fits: bool = True
    resize: Resize = "exact"
    decoding: Decoding = AS_TORCHVISION
    raw: RawPixels | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.decoding.channels

    @property
    def output_bytes(self) -> int:
        return self.decoding.channels * self.width * self.height

    @property
    def is_slow(self) -> bool:
        return self.fits or self.raw is None

    def convert(self, payload: bytes, remark: Callable[[str], None]) -> Pixels:
        if self.raw and not self.fits and self.raw.channels <= self.decoding.channels:
            return np.broadcast_to(self.raw.image(payload), self.shape)
        encoded = encode_png(self.raw.image(payload)) if self.raw else payload
        if self.fits:
            fitted = crop_square(encoded, self.width, self.decoding, resize=self.resize)
        else:
            fitted = full_size(encoded, self.decoding)
        height, width, _ = fitted.pixels.shape
        if (height, width) != (self.height, self.width):
            raise DataError(
                f"is {width} x {height}, but the others are {self.width} x {self.height}. Set size."
            )
        remark_on(fitted, self.decoding, remark)
        return fitted.pixels


@dataclass(frozen=True)
class Reencode(RecordTransform):
    """A JPEG stays a JPEG. All else becomes a PNG, which loses nothing."""

    pixels: ToPixels

    @property
    def output_bytes(self) -> int:
        return self.pixels.output_bytes // (1 if self.pixels.raw else 4)

    def convert(self, payload: bytes, remark: Callable[[str], None]) -> bytes:
        is_jpeg = self.pixels.raw is None and image_type(payload) == "jpg"
        return (encode_jpeg if is_jpeg else encode_png)(self.pixels.convert(payload, remark))


def remark_on(image: Fitted, decoding: Decoding, remark: Callable[[str], None]) -> None:
    """Note what `check_pixels` needs to know of one image."""
    if image.has_orientation and decoding.exif == "ignore":
        remark(_IGNORED_ORIENTATION)
    if image.bits and decoding.bit_depth is None:
        remark(f"{_BITS}{image.bits}")


def check_pixels(source: Path, remarks: Mapping[str, Tally]) -> None:
    """Judge what only all the decoded images together show: refuse them, or warn."""
    by_bits = {int(t.removeprefix(_BITS)): n for t, n in remarks.items() if t.startswith(_BITS)}
    if by_bits and (bits := max(by_bits)) <= _DIM_BITS:
        raise DataError(
            f"{source}: its 16-bit images, such as {by_bits[bits].first}, use at most {bits} bits, "
            f"so they would come out nearly black. Give --bit-depth {max(bits, 8)} to scale them, "
            "or the depth of the sensor if that is greater."
        )
    if tally := remarks.get(_IGNORED_ORIENTATION):
        log.warning(
            "%s: the EXIF orientation of %s, such as %s, is ignored, as torchvision ignores it. "
            "Set exif to apply to turn them.",
            *(source, counted(tally.count, "image"), tally.first),
        )
