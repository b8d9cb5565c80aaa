import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.images.decode import Decoding
from shardsmith.images.masks import PART_ORDERS, merge_parts
from shardsmith.images.resize import stretch_square
from tests.support.image_bytes import noise, saved


def part(*columns, white=255, channels=3):
    pixels = np.zeros((4, 4, channels), np.uint8)
    pixels[:, columns] = white
    return saved(pixels.squeeze())


PARTS = {"cloth": part(2), "hair": part(1, 2, channels=1), "skin": part(0, 1, 2, white=1)}


@pytest.mark.parametrize(
    ("order", "row"), [("celebamask", [1, 13, 18, 0]), ("bisenet", [1, 17, 17, 0])]
)
def test_later_parts_paint_over_earlier_ones(order, row):
    mask = merge_parts(PARTS, order, (8, 8))
    assert mask.values.tolist() == [np.repeat(row, 2).tolist()] * 8
    assert (mask.source_size, mask.is_jpeg) == ((4, 4), False)


def test_both_orders_have_the_same_eighteen_parts():
    assert sorted(PART_ORDERS["celebamask"]) == sorted(set(PART_ORDERS["bisenet"]))
    assert len(PART_ORDERS["bisenet"]) == 18


def test_an_empty_part_paints_nothing():
    assert not merge_parts({"hat": part()}, "bisenet", (4, 4)).values.any()


def test_a_part_does_not_depend_on_the_size():
    """Faint specks are no part of it, even where its white is too small to be sampled."""
    pixels = np.full((4, 4), 2, np.uint8)
    pixels[0, 0] = 255
    assert merge_parts({"hat": saved(pixels)}, "bisenet", (1, 1)).values.tolist() == [[0]]


def test_parts_turn_with_their_image():
    image = stretch_square(saved(noise(4, 4), orientation=3), 4, Decoding(exif="apply"))
    assert merge_parts(PARTS, "bisenet", (4, 4), image, "follow").values[0].tolist() == [
        0,
        17,
        17,
        1,
    ]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({}, "has no parts"),
        ({**PARTS, "tail": part(0)}, "has the unknown parts tail"),
        ({**PARTS, "hat": part(0)[:-20]}, "has a part, hat, that is truncated"),
        ({**PARTS, "hat": saved(noise(4, 2))}, "skin is 4 x 4 and hat is 4 x 2"),
    ],
)
def test_bad_parts(parts, message):
    with pytest.raises(DataError, match=message):
        merge_parts(parts, "celebamask", (4, 4))
