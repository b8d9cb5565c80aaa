import itertools

import numpy as np
import pytest

from shardsmith.transforms.cifar import augment


@pytest.mark.parametrize("mirrors", [[False], [True], [False, True]])
def test_every_crop_is_that_of_a_padded_image(mirrors):
    draws = list(itertools.product(range(9), range(9), mirrors))
    images = np.random.RandomState(0).randint(1, 256, (len(draws), 3, 32, 32), np.uint8)
    padded = np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4)])
    expected = [
        image[:, top : top + 32, left : left + 32][..., :: -1 if mirror else 1]
        for image, (top, left, mirror) in zip(padded, draws, strict=True)
    ]
    columns = map(np.array, zip(*draws, strict=True))
    assert np.array_equal(augment(images, *columns), expected)
