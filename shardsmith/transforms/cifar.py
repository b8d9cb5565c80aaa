"""CIFAR's augmentation and normalisation: raw images to the float32 that workers train on.

The functions work on whole batches of N x 3 x 32 x 32.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, Pixels, items_at
from shardsmith.transforms.base import Remark, Transform

MEAN = (0.4914, 0.4822, 0.4465)
STD = (0.2023, 0.1994, 0.2010)
SIDE = 32
PADDING = 4

_VALUES = 3 * SIDE * SIDE
_MEAN, _STD = (np.repeat(np.array(each, np.float32), SIDE * SIDE) for each in (MEAN, STD))
# So few that the three steps of normalising find them in the processor's cache.
_IMAGES_AT_ONCE = 16


def draw_augmentation(rows: Ints, seed: int) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Top, left and whether to mirror, from a hash (SplitMix64) of the seed and the row alone."""
    state = (rows.astype(np.uint64) + np.uint64((seed << 32) + 1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    offsets = 2 * PADDING + 1
    draw = (state % np.uint64(2 * offsets * offsets)).astype(np.int64)
    return draw // 2 // offsets, draw // 2 % offsets, draw % 2 == 1


def augment(images: Pixels, top: Ints, left: Ints, mirror: NDArray[np.bool_]) -> Pixels:
    """Pad with black, crop at these offsets, then mirror.

    A crop is the image's bytes, taken a little early or late and blackened where they have come
    round an edge. That is one copy for each image, where padding takes two for each row.
    """
    margin = np.zeros(PADDING * SIDE + PADDING, np.uint8)
    octets = np.concatenate([margin, images.ravel(), margin])
    starts = np.arange(len(images)) * _VALUES + top * SIDE + left
    crops = items_at(octets.data, starts, f"V{_VALUES}").view(np.uint8).reshape(-1, _VALUES)
    crops &= _stencils()[top, left]
    crops[mirror] = _mirrored(crops[mirror])
    return crops.reshape(images.shape)


@functools.cache
def _stencils() -> Pixels:
    """A mask for each top and left: 255 where the crop shows the image, and 0 where padding."""
    white = np.pad(np.full((SIDE, SIDE), 255, np.uint8), PADDING)
    crops = np.lib.stride_tricks.sliding_window_view(white, (SIDE, SIDE))
    return np.tile(crops.reshape(*crops.shape[:2], -1), 3)


def _mirrored(images: Pixels) -> Pixels:
    """Eight pixels at a time: storing a word in the other byte order reverses them."""
    words = images.view("<u8").reshape(-1, SIDE // 8)
    result = np.empty(words.shape, ">u8")
    for column, opposite in zip(result.T, words.T[::-1], strict=True):
        column[:] = opposite
    return result.view(np.uint8).reshape(images.shape)


def normalise(images: Pixels) -> NDArray[np.float32]:
    """``(v / 255 - mean) / std``, each step in float32: MXNet's result, bit for bit."""
    flat = images.reshape(len(images), _VALUES)
    result = np.empty(flat.shape, np.float32)
    for start in range(0, len(flat), _IMAGES_AT_ONCE):
        some = result[start : start + _IMAGES_AT_ONCE]
        some[:] = flat[start : start + _IMAGES_AT_ONCE]
        some /= np.float32(255)
        some -= _MEAN
        some /= _STD
    return result.reshape(images.shape)


def restore(normalised: bytes) -> bytes:
    """The uint8 planes of one image that `normalise` made. Rounding recovers them exactly."""
    values = (np.frombuffer(normalised, "<f4") * _STD + _MEAN) * 255
    planes: Pixels = np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8)
    return planes.tobytes()


@dataclass(frozen=True)
class AugmentAndNormalise(Transform):
    """Normalises every image, and augments some.

    ``augmented`` has a bit for each row of the source, as `numpy.packbits` packs them.
    """

    seed: int
    augmented: bytes

    @property
    def output_bytes(self) -> int:
        return 3 * SIDE**2 * np.dtype(np.float32).itemsize

    def __call__(self, payloads: Sequence[Any], rows: Ints, remark: Remark) -> Any:
        shape = (len(rows), 3, SIDE, SIDE)
        images = np.frombuffer(b"".join(payloads), np.uint8).reshape(shape)
        is_plain = np.unpackbits(np.frombuffer(self.augmented, np.uint8))[rows] == 0
        if not is_plain.all():
            top, left, mirror = draw_augmentation(rows, self.seed)
            top[is_plain], left[is_plain], mirror[is_plain] = PADDING, PADDING, False
            images = augment(images, top, left, mirror)
        return normalise(images)
