"""A JPEG that is decoded at a reduced scale has Pillow's pixels, or is refused."""

import io
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shardsmith.core.errors import DataError
from shardsmith.images.decode import Decoding
from shardsmith.images.resize import stretch_square
from tests.support.image_bytes import UPRIGHT_VIEWS, noise, saved


def drafted(data, size):
    image = Image.open(io.BytesIO(data))
    _, box = image.draft(None, (size, size))
    return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC, box))


def reduced(data, size):
    return stretch_square(data, size, resize="fast")


@given(
    st.integers(1, 40),
    st.sampled_from([2, 4, 8]),
    st.sampled_from(["4:4:4", "4:2:2", "4:2:0"]),
    st.integers(1, 100),
)
def test_the_pixels_are_pillows(size, scale, subsampling, quality):
    side = size * scale
    data = saved(noise(side, side), "JPEG", subsampling=subsampling, quality=quality)
    fitted = reduced(data, size)
    assert np.array_equal(fitted.pixels, drafted(data, size))
    assert (fitted.source_size, fitted.pixels.flags.writeable) == ((side, side), False)


def test_photographs(real_data):
    for path in sorted((real_data / "photos").glob("*/*"))[::6]:
        data = saved(Image.open(path).convert("RGB").resize((512, 512)), "JPEG", quality=90)
        assert np.array_equal(reduced(data, 256).pixels, drafted(data, 256))


@pytest.mark.parametrize(
    "data",
    [
        saved(noise(32, 34), "JPEG"),
        saved(noise(48, 48), "JPEG"),
        saved(noise(16, 16), "JPEG"),
        saved(noise(32, 32, 1), "JPEG"),
        saved(Image.fromarray(noise(32, 32)).convert("CMYK"), "JPEG"),
        saved(noise(32, 32), "JPEG", progressive=True),
        saved(noise(32, 32), "JPEG", 6),
    ],
    ids=lambda data: str(len(data)),
)
def test_every_kind_of_jpeg(data):
    assert np.array_equal(reduced(data, 16).pixels, drafted(data, 16))


@pytest.mark.parametrize("orientation", UPRIGHT_VIEWS)
def test_an_orientation_is_reported_or_applied(orientation):
    data = saved(noise(32, 32), "JPEG", orientation)
    kept, turned = (
        stretch_square(data, 16, Decoding(exif=e), resize="fast") for e in ("ignore", "apply")
    )
    assert kept.has_orientation == turned.has_orientation == (orientation != 1)
    assert np.array_equal(kept.pixels, drafted(data, 16))
    assert np.array_equal(turned.pixels, UPRIGHT_VIEWS[orientation](drafted(data, 16)))


def damaged(count, seed=0):
    dice = random.Random(seed)
    for _ in range(count):
        sampling = dice.choice(["4:4:4", "4:2:2", "4:2:0"])
        turn = dice.choice([None, None, None, 6])
        data = bytearray(saved(noise(32, 32, top=40), "JPEG", turn, subsampling=sampling))
        place = dice.randrange(len(data))
        data[place : place + dice.choice([1, 1, 1, 4, 5000])] = dice.choice(
            [dice.randbytes(1), dice.randbytes(1), b"\xff\xd9", b""]
        )
        yield bytes(data)


def with_a_segment_of_another_length():
    """Each header segment cut or padded, with a length field that agrees."""
    data = saved(noise(32, 32), "JPEG", comment="a comment", restart_marker_rows=1)
    at = 2
    while data[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4], "big")
        padded = data[at + 4 : end] + bytes(3)
        for length in range(len(padded) + 3):
            body = length.to_bytes(2, "big") + padded[: max(0, length - 2)]
            yield data[: at + 2] + body + data[end:]
        at = end


@pytest.mark.parametrize("make", [lambda: damaged(600), with_a_segment_of_another_length])
def test_a_damaged_file_is_refused_or_has_pillows_pixels(make):
    files, refused = list(make()), 0
    for data in files:
        try:
            fitted = reduced(data, 16)
        except DataError:
            refused += 1
        else:
            assert np.array_equal(fitted.pixels, drafted(data, 16))
    assert 0 < refused < len(files)
