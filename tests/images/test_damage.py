import io
import struct
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageFile

from shardsmith.core.errors import DataError
from shardsmith.images.decode import check_decodes, decode, decode_as_seen, dimensions
from shardsmith.images.masks import MaskReading, decode_mask
from shardsmith.images.opening import opened
from shardsmith.images.resize import crop_square
from tests.support.image_bytes import by_pillow, noise, raw_png, saved

PIXELS = noise(48, 40)
FILES = {
    **{kind: saved(PIXELS, kind) for kind in ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")},
    **{kind: saved(PIXELS, kind) for kind in ("GIF", "AVIF", "JPEG2000", "TGA", "PCX", "SGI")},
    "progressive": saved(PIXELS, "JPEG", 6, progressive=True),
    "lzw": saved(PIXELS, "TIFF", compression="tiff_lzw"),
    "deflate": saved(PIXELS, "TIFF", compression="tiff_adobe_deflate"),
}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"<!DOCTYPE html><title>404</title>", "is an HTML page"),
        (saved(PIXELS, "EPS"), "is not a JPEG, PNG.* begins with 25 21 50"),
    ],
    ids=["empty", "lfs", "html", "eps"],
)
def test_what_is_no_image_is_named(data, message):
    with pytest.raises(DataError, match=f"^{message}"):
        decode(data)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("lenient", [False, True])
def test_a_cut_file_is_refused_whatever_pillow_was_told(name, lenient, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    for tenths in range(1, 10):
        with pytest.raises(DataError, match=r"^(is truncated|cannot be decoded)"):
            decode(FILES[name][: len(FILES[name]) * tenths // 10])
    assert ImageFile.LOAD_TRUNCATED_IMAGES is lenient


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("tail", [b"\xff\xd9", bytes(20_000)], ids=["end marker", "zeros"])
@pytest.mark.parametrize("draft", [None, 5])
def test_a_cut_jpeg_that_pillow_would_fill_in_is_refused(mode, tail, draft):
    whole = saved(Image.fromarray(noise(96, 96)).convert(mode), "JPEG")
    data = whole[: len(whole) // 2] + tail
    assert by_pillow(data).size == (96, 96)
    with pytest.raises(DataError, match=r"^is truncated"):
        decode(data, draft=draft)


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
@pytest.mark.parametrize("tail", [b"", b"a trailer \xff\xd8\xff"])
def test_a_whole_jpeg_that_ends_in_grey_is_read(settings, tail):
    pixels = noise(64, 64)
    pixels[32:] = 128
    data = saved(pixels, "JPEG", **settings) + tail
    assert decode(data).image.tobytes() == by_pillow(data).tobytes()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    ("settings", "lost"), [({"restart_marker_blocks": 1}, 400), ({"progressive": True}, 40)]
)
def test_a_jpeg_that_libjpeg_only_warns_of_is_refused_but_can_be_shown(mode, settings, lost):
    whole = saved(Image.fromarray(noise(96, 96)).convert(mode), "JPEG", **settings)
    start = whole.index(b"\xff\xda") + 30
    data = whole[:start] + whole[start + lost :]
    assert by_pillow(data).tobytes() != by_pillow(whole).tobytes()
    for read in (check_decodes, decode):
        with pytest.raises(DataError, match=r"^is damaged: its JPEG data is corrupt \(\w"):
            read(data)
    assert decode_as_seen(data).tobytes() == by_pillow(data).tobytes()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\xff\xd9", bytes(range(1, 99)) + b"\xff\xd9"),
        (b"\xff\xd1", bytes(20) + b"\xff\xd1"),
        (b"\xff\xc0", b"junk\xff\xc0"),
        (b"JFIF\0\1", b"JFIF\0\2"),
        (b"\x11\0\x3f\0", b"\x11\0\0\0"),
    ],
    ids=["padded scan", "padded interval", "padded header", "JFIF revision", "scan parameters"],
)
def test_a_warning_that_costs_no_pixel_is_no_damage(old, new):
    whole = saved(PIXELS, "JPEG", restart_marker_blocks=3)
    data = whole.replace(old, new)
    with pytest.raises(ValueError, match=r"extraneous|revision|SOS"):
        simplejpeg.decode_jpeg(data)
    assert check_decodes(data) == (48, 40)
    assert decode(data).image.tobytes() == by_pillow(whole).tobytes()


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("size", [(1, 1), (6, 6), (15, 17), (67, 130)])
def test_a_sound_jpeg_has_pillows_pixels_at_every_scale(mode, size):
    image = Image.fromarray(noise(*size)).convert(mode)
    for settings in ({}, {"subsampling": 1}, {"progressive": True}, {"keep_rgb": True}):
        data = saved(image, "JPEG", **settings)
        for draft in (None, 1, 3, 8, 16, 30):
            expected = Image.open(io.BytesIO(data))
            expected.draft(None, draft and (draft, draft))
            assert decode(data, draft=draft).image.tobytes() == expected.convert("RGB").tobytes()


def test_a_lossless_jpeg_is_never_reduced():
    segments = {
        0xC3: struct.pack(">BHH", 8, 64, 64) + b"\1\1\x11\0",
        0xC4: b"\0\1" + bytes(16),  # one code: the same as the pixel before
        0xDA: b"\1\1\0\1\0\0",
    }
    header = b"".join(struct.pack(">BBH", 255, k, len(v) + 2) + v for k, v in segments.items())
    data = b"\xff\xd8" + header + bytes(64 * 64 // 8) + b"\xff\xd9"
    assert check_decodes(data) == (64, 64)
    assert np.array_equal(crop_square(data, 8, resize="fast").pixels, np.full((8, 8, 3), 128))


@pytest.mark.parametrize("width", [8, 64])
@pytest.mark.parametrize(("bits", "colour_type", "samples"), [(1, 0, 1), (16, 0, 1), (8, 2, 3)])
def test_a_png_with_fewer_rows_than_it_declares_is_refused(width, bits, colour_type, samples):
    row = bytes(width * bits * samples // 8)
    assert not decode(raw_png((width, 3), bits, colour_type, [row] * 3)).image.getbbox()
    with pytest.raises(DataError, match=r"^is truncated"):
        decode(raw_png((width, 3), bits, colour_type, [row] * 2))


def test_a_whole_png_of_one_pixel_is_read_whatever_its_value():
    for value in range(256):
        assert decode(saved(np.uint8([[value]]))).image.getpixel((0, 0)) == (value,) * 3


def test_a_flipped_bit_in_a_pngs_pixels_is_found():
    data = bytearray(FILES["PNG"])
    data[len(data) // 2] ^= 1
    with pytest.raises(DataError, match="the chunk at byte 33 fails its checksum"):
        decode(bytes(data))


@pytest.mark.parametrize("name", FILES)
def test_any_damage_gives_an_image_or_a_data_error_in_silence(name, capfd):
    random, refused = np.random.RandomState(0), 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(60):
            data = np.frombuffer(FILES[name], np.uint8).copy()
            data[random.randint(-150, 200, 4)] = random.choice([0, 1, 2, 17, 255], 4)
            for read in (decode, lambda data: decode_mask(data, MaskReading(), (4, 4))):
                try:
                    read(data.tobytes())
                except DataError:
                    refused += read is decode
    assert refused
    assert (caught, capfd.readouterr().err) == ([], "")


def test_the_pixel_limit_is_judged_from_the_header():
    assert dimensions(raw_png((25_000, 10_000), 1, 0, [])) == (25_000, 10_000)
    with pytest.raises(DataError, match=r"^is 25,000 x 10,001 pixels, over the limit of 250 mega"):
        decode(raw_png((25_000, 10_001), 1, 0, []))


@pytest.mark.parametrize("name", FILES)
def test_pillows_own_limit_neither_applies_nor_changes(name, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500)
    assert crop_square(FILES[name], 8).source_size == (48, 40)
    assert Image.MAX_IMAGE_PIXELS == 500


def test_settings_come_back_only_when_the_last_thread_is_done(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    filters, entered, leave = list(warnings.filters), threading.Event(), threading.Event()

    def slow_reader():
        with opened(FILES["PNG"]):
            entered.set()
            leave.wait(10)
            return ImageFile.LOAD_TRUNCATED_IMAGES

    with ThreadPoolExecutor(1) as pool:
        with opened(FILES["PNG"]):
            seen = pool.submit(slow_reader)
            entered.wait(10)
        leave.set()
    assert seen.result() is False
    assert (ImageFile.LOAD_TRUNCATED_IMAGES, warnings.filters) == (True, filters)
