import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shardsmith.core.errors import DataError
from shardsmith.images.decode import Decoding
from shardsmith.images.masks import MaskReading, Palette, decode_mask
from shardsmith.images.resize import stretch_square
from tests.support.image_bytes import UPRIGHT_VIEWS, by_pillow, noise, raw_png, saved

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)
PALETTE = Palette(dict(enumerate("abcd")), {tuple(c): i for i, c in enumerate(COLOURS.tolist())})
LABELS = noise(8, 8, 1, top=3)
GREYS = np.dstack([LABELS] * 3)


def values(data, size=8, palette=None, photo=None, **how):
    return decode_mask(
        data, MaskReading(palette=palette, **how), size and (size, size), photo
    ).values


def indexed(labels):
    image = Image.fromarray(labels)
    image.putpalette(COLOURS[::-1].tobytes())
    return image


def rgb16(pixels):
    return raw_png((8, 8), 16, 2, [row.astype(">u2").tobytes() for row in pixels])


FORMS = {
    "grey": saved(LABELS),
    "grey and alpha": saved(np.dstack([LABELS, noise(8, 8, 1)])),
    "palette": saved(indexed(LABELS), transparency=0),
    "palette bmp": saved(indexed(LABELS), "BMP"),
    "equal channels": saved(GREYS),
    "equal channels and alpha": saved(np.dstack([GREYS, noise(8, 8, 1)])),
    "lossless webp": saved(GREYS, "WEBP", lossless=True),
    "4-bit": raw_png((8, 8), 4, 0, [(row[::2] * 16 + row[1::2]).tobytes() for row in LABELS]),
    "16-bit": saved(LABELS.astype(np.uint16)),
    "16-bit big-endian": saved(LABELS.astype(">u2"), "TIFF"),
    "16-bit rgb": rgb16(GREYS),
    "32-bit": saved(LABELS.astype(np.int32), "TIFF"),
    "float": saved(LABELS.astype(np.float32), "TIFF"),
    "pgm up to 3": b"P5 8 8 3\n" + LABELS.tobytes(),
    "pgm up to 1000": b"P5 8 8 1000\n" + LABELS.astype(">u2").tobytes(),
    "text pgm": b"P2 8 8 7\n" + " ".join(map(str, LABELS.flat)).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_stored_labels(form):
    mask = decode_mask(FORMS[form], MaskReading())
    assert np.array_equal(mask.values, LABELS)
    assert (mask.values.dtype, mask.source_size, mask.is_jpeg) == (np.uint8, (8, 8), False)


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 40))
def test_resizing_is_pillows_nearest(width, height, size):
    labels = noise(width, height, 1, top=3)
    expected = Image.fromarray(labels).resize((size, size), Image.Resampling.NEAREST)
    for image in (labels, indexed(labels), labels.astype(np.uint16), COLOURS[labels]):
        assert np.array_equal(values(saved(image), size, PALETTE, values="keep"), expected)


@pytest.mark.parametrize("kept", [[0, 255, 0, 255], [0, 1, 2, 255], [0, 0, 0, 0]])
def test_values_are_kept_as_they_are(kept):
    labels = np.array(kept, np.uint8)[LABELS]
    assert np.array_equal(values(saved(labels)), labels)


def test_one_bit_gives_0_and_1():
    assert np.array_equal(values(saved(LABELS > 1)), LABELS // 2)


def test_an_indexed_mask_goes_by_its_colours_where_there_is_a_palette():
    assert np.array_equal(values(saved(indexed(LABELS)), palette=PALETTE), 3 - LABELS)


def test_a_jpeg_is_kept_on_request_and_reported():
    data = saved(LABELS * 80, "JPEG")
    mask = decode_mask(data, MaskReading(values="keep"))
    assert mask.is_jpeg
    assert np.array_equal(mask.values, by_pillow(data).getchannel(0))


DISTANCES = np.hypot(*np.ogrid[-50:47, -43:60])


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize("inside", [DISTANCES < 30, DISTANCES < 0], ids=["disc", "empty"])
def test_a_black_and_white_jpeg_is_thresholded(inside, quality):
    data = saved(inside * np.uint8(255), "JPEG", quality=quality)
    assert np.array_equal(values(data, None), inside)


@pytest.mark.parametrize("greys", [(0, 128, 255), (0, 20, 255), (0, 1, 2), (0, 0, 200)])
def test_any_other_jpeg_is_refused(greys):
    rings = np.uint8(greys)[(DISTANCES < 45).astype(int) + (DISTANCES < 10)]
    with pytest.raises(DataError, match="is a JPEG with more in it than black and white"):
        values(saved(rings, "JPEG"))


def speck(background, value):
    """One odd pixel, which a resize to 1 x 1 would pass over."""
    pixels = background.copy()
    pixels[0, 1] = value
    return pixels


REFUSED = {
    "has the value 256 at x=1, y=0": (saved(speck(LABELS.astype(np.uint16), 256)), None),
    "has 16-bit values over 255": (rgb16(speck(GREYS.astype(np.uint16), 256)), None),
    r"colours \(0, 0, 0\), \(1, 2, 3\)\. Give --palette": (
        saved(speck(GREYS * 0, (1, 2, 3))),
        None,
    ),
    r"does not list: \(9, 9, 9\)\.": (saved(speck(COLOURS[LABELS], 9)), PALETTE),
    r"does not list: \(\d, \d, \d\), ": (saved(GREYS), PALETTE),
    "no labels of the palette: 9": (saved(speck(LABELS, 9)), PALETTE),
    r"does not list: \(7, 7, 7\)": (saved(Image.new("RGB", (2, 2), (7, 7, 7)).quantize()), PALETTE),
    "has over 4,096 colours": (saved(noise(80, 80)), None),
    "only in its alpha channel": (saved(np.dstack([GREYS * 0, LABELS])), None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_faults_are_judged_at_full_size(message):
    data, palette = REFUSED[message]
    with pytest.raises(DataError, match=message):
        values(data, 1, palette)


@pytest.mark.parametrize("orientation", UPRIGHT_VIEWS)
def test_a_mask_stays_on_its_image(orientation):
    stored, view = LABELS.repeat(2, axis=1), UPRIGHT_VIEWS[orientation]
    photo = saved(COLOURS[stored], orientation=orientation)
    tagged = saved(stored, orientation=orientation)
    upright = stretch_square(photo, 8, Decoding(exif="apply"))
    for turning in ("own", "follow", "auto"):
        assert np.array_equal(values(tagged, photo=upright, turning=turning), view(LABELS))
    assert np.array_equal(values(tagged, turning="never"), LABELS)
    assert np.array_equal(values(saved(stored), photo=upright, turning="own"), LABELS)
    assert np.array_equal(values(saved(stored), photo=upright, turning="follow"), view(LABELS))
    if orientation >= 5:  # the shapes show which way each was drawn
        for drawn in (stored, view(stored)):
            for turning in ("follow", "auto"):
                assert np.array_equal(
                    values(saved(drawn), 8, None, upright, turning=turning), view(LABELS)
                )
    elif orientation > 1:
        with pytest.raises(DataError, match="sizes do not show which way it lies"):
            values(saved(stored), photo=upright, turning="auto")


def test_real_coloured_masks(real_data):
    paths = sorted((real_data / "photo_masks" / "masks").iterdir())
    assert len(paths) == 6
    for data in (path.read_bytes() for path in paths):
        expected = by_pillow(data).resize((96, 96), Image.Resampling.NEAREST)
        assert np.array_equal(COLOURS[values(data, 96, PALETTE)], expected)
