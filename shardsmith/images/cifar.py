"""CIFAR's usual augmentation and normalisation, on whole batches of N x 3 x 32 x 32."""

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, Pixels

MEAN = (0.4914, 0.4822, 0.4465)
STD = (0.2023, 0.1994, 0.2010)
SIDE = 32
PADDING = 4

_MEAN, _STD = (np.repeat(np.array(each, np.float32), SIDE * SIDE) for each in (MEAN, STD))
# So few that the three steps of normalising find them in the processor's cache.
_PICTURES_AT_ONCE = 16


def draw_augmentation(rows: Ints, seed: int) -> tuple[Ints, Ints, NDArray[np.bool_]]:
    """Top, left and whether to mirror, from a hash (SplitMix64) of the seed and the row alone."""
    state = (rows.astype(np.uint64) + np.uint64((seed << 32) + 1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    offsets = 2 * PADDING + 1
    draw = (state % np.uint64(2 * offsets * offsets)).astype(np.int64)
    return draw // 2 // offsets, draw // 2 % offsets, draw % 2 == 1


def augment(pictures: Pixels, top: Ints, left: Ints, mirror: NDArray[np.bool_]) -> Pixels:
    """Pad with black, crop at these offsets, then mirror."""
    padded = np.zeros((len(pictures), 3, SIDE + 2 * PADDING, SIDE + 2 * PADDING), np.uint8)
    padded[:, :, PADDING:-PADDING, PADDING:-PADDING] = pictures
    crops = np.lib.stride_tricks.sliding_window_view(padded, (SIDE, SIDE), (2, 3))
    cropped = np.ascontiguousarray(crops[np.arange(len(pictures)), :, top, left])
    words = cropped.view(np.uint64)  # reversing eight pixels at a time is several times quicker
    words[mirror] = words[mirror][..., ::-1].byteswap()
    return cropped


def normalise(pictures: Pixels) -> NDArray[np.float32]:
    """``(v / 255 - mean) / std``, each step in float32: MXNet's result, bit for bit."""
    flat = pictures.reshape(len(pictures), len(_MEAN))
    result = np.empty(flat.shape, np.float32)
    for start in range(0, len(flat), _PICTURES_AT_ONCE):
        some = result[start : start + _PICTURES_AT_ONCE]
        some[:] = flat[start : start + _PICTURES_AT_ONCE]
        some /= np.float32(255)
        some -= _MEAN
        some /= _STD
    return result.reshape(pictures.shape)


def restore(normalised: bytes) -> bytes:
    """The uint8 planes of one picture that `normalise` made. Rounding recovers them exactly."""
    values = (np.frombuffer(normalised, "<f4") * _STD + _MEAN) * 255
    planes: Pixels = np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8)
    return planes.tobytes()
