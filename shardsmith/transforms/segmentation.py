"""An image and its mask to what a record holds: raw uint8, or two image files."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from shardsmith.core.arrays import distinct
from shardsmith.core.errors import DataError
from shardsmith.core.progress import counted, log
from shardsmith.images.decode import Decoding, encode_jpeg, encode_png, is_plain
from shardsmith.images.masks import (
    IGNORE,
    Mask,
    MaskReading,
    decode_mask,
    have_one_shape,
    merge_parts,
)
from shardsmith.images.resize import Fitted, Resize, full_size, stretch_square
from shardsmith.images.sniff import image_type
from shardsmith.transforms.base import RecordTransform, Tally
from shardsmith.transforms.images import check_pixels, remark_on

# The remarks on a record. A value's is followed by it, and a colour's by its index and then it.
_VALUE, _COLOUR, _ALL_BACKGROUND, _KEPT_JPEG = "value ", "colour ", "all background", "jpeg mask"
_ONE_AND_IGNORE = "1 and 255"
_WARNINGS = {
    _ALL_BACKGROUND: "only background",
    _KEPT_JPEG: "JPEG compression, which invents labels along edges",
}
# Few sets have labels this high. Masks with smoothed edges have many.
_HIGH_LABELS, _HIGH_LABELS_AT_MOST = range(200, IGNORE), 2


@dataclass(frozen=True, kw_only=True)
class PairToFeatures(RecordTransform):
    """Gives raw image, mask and portrait_mask; or else a JPEG or PNG, and a grey PNG of its size.

    ``part_order`` is set where each mask comes as CelebAMask-HQ's parts.
    """

    size: int | None
    resize: Resize
    decoding: Decoding
    reading: MaskReading
    part_order: str | None
    is_raw: bool

    @property
    def output_bytes(self) -> int | None:
        # Raw, that is three planes of the image and two masks.
        return self.size and self.size**2 * (5 if self.is_raw else 1)

    def convert(self, payload: Any, remark: Callable[[str], None]) -> dict[str, bytes]:
        if self.size:
            image = stretch_square(payload.image, self.size, self.decoding, resize=self.resize)
        else:
            image = full_size(payload.image, self.decoding)
        mask = self.mask_of(payload.masks, image)
        _require_one_shape(image.source_size, mask.source_size)
        remark_on(image, self.decoding, remark)
        self.remark_on_mask(mask, remark)
        if self.is_raw:
            planes = {"image": image.pixels, "mask": mask.values, "portrait_mask": mask.values > 0}
            return {name: each.tobytes() for name, each in planes.items()}
        if not self.size and is_plain(payload.image):
            encoded = payload.image
        else:
            encode = encode_jpeg if image_type(payload.image) == "jpg" else encode_png
            encoded = encode(image.pixels)
        return {"image": encoded, "mask": encode_png(mask.values)}

    def mask_of(self, files: Mapping[str, bytes], image: Fitted | None = None) -> Mask:
        """The labels in a pair's mask ``files``, turned and resized to lie on the image."""
        size = (image.pixels.shape[1], image.pixels.shape[0]) if image else None
        if self.part_order:
            parts = {PurePosixPath(n).stem.partition("_")[2]: data for n, data in files.items()}
            return merge_parts(parts, self.part_order, size, image, self.reading.turning)
        ((name, data),) = files.items()
        try:
            return decode_mask(data, self.reading, size, image)
        except DataError as error:
            raise DataError(f"has a mask, {name}, that {error}") from None

    def remark_on_mask(self, mask: Mask, remark: Callable[[str], None]) -> None:
        """Note what `check_masks` and `mask_values` need of one mask."""
        values = distinct(mask.values.ravel()).tolist()
        if values == [0]:
            remark(_ALL_BACKGROUND)
        if {1, IGNORE} <= set(values):
            remark(_ONE_AND_IGNORE)
        if mask.is_jpeg and self.reading.values == "keep" and not self.part_order:
            remark(_KEPT_JPEG)
        for value in values:
            remark(f"{_VALUE}{value}")
            if value < len(mask.colours):
                remark(f"{_COLOUR}{value} {mask.colours[value]}")


def mask_values(remarks: Mapping[str, Tally]) -> list[int]:
    """The values that any written mask holds."""
    return sorted(int(text.removeprefix(_VALUE)) for text in remarks if text.startswith(_VALUE))


def check_masks(source: Path, reading: MaskReading, remarks: Mapping[str, Tally]) -> None:
    """Judge what only all the pairs together show: refuse them, or warn."""
    check_pixels(source, remarks)
    if reading.values == "auto" and not reading.palette:
        _require_one_palette(source, remarks)
        _require_sharp_edges(source, remarks)
        if not reading.relabel:
            _require_one_white(source, remarks)
    for text, what in _WARNINGS.items():
        if tally := remarks.get(text):
            masks = counted(tally.count, "mask has", "masks have")
            log.warning("%s: %s %s, such as that of %s.", source, masks, what, tally.first)


def _require_one_palette(source: Path, remarks: Mapping[str, Tally]) -> None:
    """Indices are labels only if each means the same in every file."""
    seen: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for text in sorted(text for text in remarks if text.startswith(_COLOUR)):
        index, colour = text.removeprefix(_COLOUR).split(" ", 1)
        for key in (index, colour):
            seen[key].append((index, colour, remarks[text].first))
    for uses in seen.values():
        if len(uses) > 1:
            one, other = (
                f"index {i} is {colour} in that of {name}" for i, colour, name in uses[:2]
            )
            raise DataError(
                f"{source}: the masks' palettes disagree: {one}, but {other}. Give --palette, a "
                "CSV file of label, name, r, g, b, to go by the colours; or --mask-values keep, "
                "to go by the indices."
            )


def _require_sharp_edges(source: Path, remarks: Mapping[str, Tally]) -> None:
    values = mask_values(remarks)
    high = [value for value in values if value in _HIGH_LABELS]
    if len(high) > _HIGH_LABELS_AT_MOST:
        raise DataError(
            f"{source}: the masks hold {len(values)} values, such as {high[-1]} in that of "
            f"{remarks[f'{_VALUE}{high[-1]}'].first}, so their edges seem to be smoothed. Give "
            "--mask-values threshold for two classes, --palette if greys stand for classes, or "
            "--mask-values keep if the values are the labels."
        )


def _require_one_white(source: Path, remarks: Mapping[str, Tally]) -> None:
    """Binary masks from two tools have 1 in some files and 255 in others, which is no "ignore"."""
    if set(mask_values(remarks)) - {0} == {1, IGNORE} and _ONE_AND_IGNORE not in remarks:
        one, white = (remarks[f"{_VALUE}{value}"].first for value in (1, IGNORE))
        raise DataError(
            f"{source}: some masks have 1, such as that of {one}, and others 255, such as that of "
            f"{white}. Save them alike if both mean the object, or give --mask-values keep if "
            "255 marks pixels to ignore."
        )


def _require_one_shape(image: tuple[int, int], mask: tuple[int, int]) -> None:
    if not have_one_shape(image, mask):
        is_turned = have_one_shape(image, (mask[1], mask[0]))
        raise DataError(
            f"is {image[0]} x {image[1]}, but its mask is {mask[0]} x {mask[1]}, another shape by "
            f"over 2%. {'Turn one, or leave --exif out' if is_turned else 'Replace the wrong one'}."
        )
