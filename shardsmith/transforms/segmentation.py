"""An image and its mask to three features of raw uint8."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from shardsmith.core.arrays import distinct
from shardsmith.core.errors import DataError
from shardsmith.core.progress import counted, log
from shardsmith.images.decode import Exif
from shardsmith.images.masks import Mask, Palette, decode_mask, merge_parts
from shardsmith.images.resize import Fitted, Resize, stretch_square
from shardsmith.transforms.base import RecordTransform, Tally
from shardsmith.transforms.images import IGNORED_ORIENTATION, warn_of_orientation

_ASPECT_TOLERANCE = 1.02
_VALUE = "value "
_WARNINGS = {
    "all background": "only background",
    "jpeg mask": "JPEG compression, which invents labels along edges",
}


@dataclass(frozen=True, kw_only=True)
class PairToFeatures(RecordTransform):
    """``part_order`` is set where each mask comes as CelebAMask-HQ's parts."""

    size: int
    resize: Resize
    exif: Exif
    palette: Palette | None
    part_order: str | None

    @property
    def output_bytes(self) -> int:
        return 5 * self.size**2  # three planes of the image, and two masks

    def convert(self, payload: Any, remark: Callable[[str], None]) -> dict[str, bytes]:
        image = stretch_square(payload.image, self.size, resize=self.resize, exif=self.exif)
        mask = self._mask(payload.masks, image)
        _require_same_shape(image.source_size, mask.source_size)
        flat = mask.values.ravel()
        values = distinct(flat).tolist()
        facts = {
            IGNORED_ORIENTATION: image.has_orientation and self.exif == "ignore",
            "all background": values == [0],
            "jpeg mask": mask.is_jpeg,
            **{f"{_VALUE}{value}": True for value in values},
        }
        for text in filter(facts.get, facts):
            remark(text)
        planes = {"image": image.pixels, "mask": flat, "portrait_mask": flat > 0}
        return {name: plane.tobytes() for name, plane in planes.items()}

    def _mask(self, files: dict[str, bytes], image: Fitted) -> Mask:
        if self.part_order:
            parts = {PurePosixPath(n).stem.partition("_")[2]: data for n, data in files.items()}
            return merge_parts(parts, self.part_order, self.size, photo=image)
        ((name, data),) = files.items()
        try:
            return decode_mask(
                data, palette=self.palette, size=self.size, exif=self.exif, photo=image
            )
        except DataError as error:
            raise DataError(f"has a mask, {name}, that {error}") from None


def mask_values(remarks: Mapping[str, Tally]) -> list[int]:
    """The values that any written mask holds."""
    return sorted(int(text.removeprefix(_VALUE)) for text in remarks if text.startswith(_VALUE))


def warn_of_masks(source: Path, remarks: Mapping[str, Tally]) -> None:
    warn_of_orientation(source, remarks)
    for text, what in _WARNINGS.items():
        if tally := remarks.get(text):
            masks = counted(tally.count, "mask has", "masks have")
            log.warning("%s: %s %s, such as that of %s.", source, masks, what, tally.first)


def _require_same_shape(image: tuple[int, int], mask: tuple[int, int]) -> None:
    low, high = sorted((image[0] * mask[1], image[1] * mask[0]))
    if high > low * _ASPECT_TOLERANCE:
        raise DataError(
            f"is {image[0]} x {image[1]}, but its mask is {mask[0]} x {mask[1]}, "
            "another shape by over 2%. Replace the wrong one."
        )
