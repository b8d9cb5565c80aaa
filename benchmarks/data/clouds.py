"""Any number of small images that differ, as crops of a few dozen photographs would not."""

import numpy as np

from shardsmith.core.arrays import Pixels

COPIED_ONE_IN = 50

_AT_ONCE = 100 * COPIED_ONE_IN


def clouds(count: int) -> Pixels:
    """Grey 32 x 32 noise with a photograph's spectrum. After one in 50 comes a shifted copy."""
    rng, images = np.random.RandomState(0), np.empty((count, 32, 32), np.uint8)
    basis = np.cos(np.pi * np.outer(np.arange(33) + 0.5, np.arange(24)) / 33)
    spectrum = 30 / (0.5 + np.hypot(*np.mgrid[:24, :24])) ** 1.2
    for start in range(0, count, _AT_ONCE):
        some = images[start : start + _AT_ONCE]
        terms = rng.standard_normal((len(some), 24, 24)) * spectrum
        terms[:, 0, 0] = 128
        wide = (basis @ terms @ basis.T).clip(0, 255)
        some[:] = wide[:, :32, :32]
        some[1::COPIED_ONE_IN] = wide[:-1:COPIED_ONE_IN, 1:, :32] * 0.8 + 20
    return images
