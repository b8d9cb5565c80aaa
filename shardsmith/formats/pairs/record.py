"""A record that holds an image and its mask, whatever the format of its shard."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError
from shardsmith.images.sniff import image_type

_LENGTH_BYTES = 8
_PLANES = {"image": 3, "mask": 1, "portrait_mask": 1}  # and their channels


def join_pair(image: bytes, mask: bytes) -> bytes:
    """Two image files as one payload, for a format that stores them apart."""
    return len(image).to_bytes(_LENGTH_BYTES, "little") + image + mask


def pair_fields(record: bytes) -> dict[str, Any]:
    """The two files that `join_pair` was given, as `Format.fields_of` gives fields."""
    middle = _LENGTH_BYTES + int.from_bytes(record[:_LENGTH_BYTES], "little")
    return {"image": [record[_LENGTH_BYTES:middle]], "mask": [record[middle:]]}


def pair_pixels(fields: Mapping[str, Any]) -> tuple[Pixels, Pixels]:
    """A record's H x W x 3 image and H x W mask, from raw square planes or from two files."""
    is_raw = "portrait_mask" in fields or not _is_file(fields.get("mask"))
    for key in _PLANES if is_raw else ("image", "mask"):
        if not isinstance(fields.get(key), list) or len(fields[key]) != 1:
            raise DataError(f"needs one value of bytes in {key}. Rebuild it.")
    if not is_raw:
        return _decoded(fields["image"][0], fields["mask"][0])
    side = math.isqrt(len(fields["mask"][0]))
    for key, channels in _PLANES.items():
        if (length := len(fields[key][0])) != channels * side**2:
            raise DataError(
                f"has {length:,} bytes of {key}, but needs {side} x {side} x {channels}."
            )
    image, mask = (np.frombuffer(fields[key][0], np.uint8) for key in ("image", "mask"))
    if (mask > 0).tobytes() != fields["portrait_mask"][0]:
        raise DataError(
            "has a portrait_mask that is not 1 just where its mask is above 0. Rebuild it."
        )
    return image.reshape(side, side, 3), mask.reshape(side, side)


def count_mask_classes(labels: Collection[int]) -> int:
    """255 means "ignore" beside other classes, and "foreground" beside the background alone."""
    count = max((label + 1 for label in labels if label != 255), default=0)
    return max(count, 2) if 255 in labels else count


def _is_file(values: Any) -> bool:
    return isinstance(values, list) and any(map(image_type, values))


def _decoded(image_file: bytes, mask_file: bytes) -> tuple[Pixels, Pixels]:
    from shardsmith.images.decode import decode_as_seen  # a scan alone needs no Pillow
    from shardsmith.images.masks import MaskReading, decode_mask

    image = decode_as_seen(image_file)
    try:
        mask = decode_mask(mask_file, MaskReading(values="keep"))
    except DataError as error:
        raise DataError(f"has a mask that {error}") from None
    if mask.source_size != image.size:
        sizes = ["{} x {}".format(*each) for each in (image.size, mask.source_size)]
        raise DataError(f"is {sizes[0]}, but its mask is {sizes[1]}. Rebuild it.")
    return np.asarray(image), mask.values
