import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from shardsmith.core.errors import DataError
from shardsmith.images.decode import Decoding
from shardsmith.images.resize import crop_square, shrink_by_whole_factors, stretch_square
from tests.support.image_bytes import UPRIGHT_VIEWS, by_pillow, noise, psnr, saved

SIDES = st.integers(1, 90)


def resize_then_crop(image, size):
    """torchvision's steps, in its own order. The conformance tests ask torchvision itself."""
    width, height = image.size
    if width <= height:
        image = image.resize((size, int(size * height / width)), Image.Resampling.BILINEAR)
    else:
        image = image.resize((int(size * width / height), size), Image.Resampling.BILINEAR)
    top, left = (int(np.rint((side - size) / 2)) for side in (image.height, image.width))
    return np.asarray(image)[top : top + size, left : left + size]


@settings(max_examples=120)
@given(SIDES, SIDES, st.integers(1, 48), st.sampled_from([1, 3, 4]))
@example(9, 8, 8, 3)  # an offset of 0.5 goes down
@example(8, 11, 8, 3)  # and one of 1.5 goes up
@example(3, 700, 2, 3)
@example(700, 3, 2, 3)
def test_exact_equals_the_plain_steps(width, height, size, channels):
    data = saved(noise(width, height, channels))
    image = by_pillow(data)
    cropped, stretched = crop_square(data, size), stretch_square(data, size)
    assert np.array_equal(cropped.pixels, resize_then_crop(image, size))
    assert np.array_equal(stretched.pixels, image.resize((size, size), Image.Resampling.BICUBIC))
    assert cropped.source_size == stretched.source_size == (width, height)


FACTORS = st.sampled_from([2, 4, 8])


@given(
    FACTORS,
    FACTORS,
    st.integers(32, 70),
    st.sampled_from([1, 3]),
    st.booleans(),
    st.integers(0, 99),
)
def test_whole_factors_give_pillows_pixels(across, down, size, channels, is_harsh, seed):
    pytest.importorskip("cykooz_resizer")
    down, across = sorted((down, across))
    pixels = noise(across * size, down * size, channels, seed=seed)
    image = Image.fromarray(pixels // 128 * 255 if is_harsh else pixels)  # which overshoots
    expected = image.resize((size, size), Image.Resampling.BICUBIC)
    assert np.array_equal(shrink_by_whole_factors(image, size), expected)
    assert np.array_equal(stretch_square(saved(image, "BMP"), size).pixels, expected.convert("RGB"))
    jpeg = saved(image, "JPEG")
    expected = by_pillow(jpeg).resize((size, size), Image.Resampling.BICUBIC)
    assert np.array_equal(stretch_square(jpeg, size).pixels, expected)


@pytest.mark.parametrize("sides", [(160, 160), (64, 65), (64, 32), (192, 64), (64, 128)])
def test_other_factors_are_left_to_pillow(sides):
    assert shrink_by_whole_factors(Image.new("RGB", sides), 32) is None


@given(SIDES, SIDES, st.integers(1, 48), st.sampled_from([crop_square, stretch_square]))
def test_fast_fits_any_shape(width, height, size, fit):
    data = saved(np.full((height, width), 200, np.uint8), "JPEG", 7)
    fitted = fit(data, size, Decoding(exif="apply"), resize="fast")
    assert np.array_equal(fitted.pixels, np.full((size, size, 3), 200))


@pytest.mark.parametrize("fit", [crop_square, stretch_square])
@pytest.mark.parametrize("orientation", UPRIGHT_VIEWS)
def test_fast_stays_in_register_when_a_reduced_jpeg_is_padded_and_turned(fit, orientation):
    blurred = Image.fromarray(noise(12, 9, 1)).resize((321, 233), Image.Resampling.BICUBIC)
    data = saved(blurred, "JPEG", orientation, quality=95)
    exact, fast = (fit(data, 20, Decoding(exif="apply"), resize=way) for way in ("exact", "fast"))
    assert 38 < psnr(exact.pixels, fast.pixels) < np.inf
    assert exact.source_size == fast.source_size


def test_fast_is_above_40_db_on_photographs(real_data):
    photos = [path.read_bytes() for path in sorted((real_data / "photos").glob("*/*"))[::3]]
    for fit, size in ((crop_square, 224), (stretch_square, 256)):
        scores = [psnr(fit(p, size).pixels, fit(p, size, resize="fast").pixels) for p in photos]
        assert 40 < np.median(scores) < np.inf


def test_a_sliver_that_would_grow_past_the_limit_is_refused():
    with pytest.raises(DataError, match=r"^would be resized to 2,240,000 x 224 pixels"):
        crop_square(saved(noise(10_000, 1)), 224)
