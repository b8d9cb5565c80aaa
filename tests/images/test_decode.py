import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from shardsmith.core.errors import DataError
from shardsmith.images.decode import Decoding, decode, dimensions, encode_jpeg, encode_png
from tests.support.image_bytes import UPRIGHT_VIEWS, by_pillow, noise, psnr, raw_png, saved

MODES = {
    "JPEG": "RGB L CMYK",
    "PNG": "RGB RGBA L LA P 1",
    "BMP": "RGB L P 1",
    "PPM": "RGB L 1",
    "TIFF": "RGB RGBA CMYK L P 1",
    "WEBP": "RGB RGBA",
    "GIF": "P L",
    "AVIF": "RGB RGBA",
    "JPEG2000": "RGB RGBA L",
    "MPO": "RGB",
    "TGA": "RGB RGBA L P",
    "PCX": "RGB L",
    "SGI": "RGB",
    "QOI": "RGB",
    "DDS": "RGBA",
}


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(("kind", "mode"), [(k, m) for k in MODES for m in MODES[k].split()])
def test_every_mode_gives_pillows_rgb(kind, mode):
    data = saved(Image.fromarray(noise(21, 13, 4)).convert(mode), kind)
    decoded = decode(data)
    assert decoded.image.mode == "RGB"
    assert decoded.source_size == dimensions(data) == (21, 13)
    assert decoded.image.tobytes() == by_pillow(data).tobytes()


@pytest.mark.filterwarnings("error")
def test_a_palette_with_transparency_gives_its_colours_and_no_warning():
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([10, 20, 30, 40, 50, 60])
    decoded = decode(saved(image, transparency=bytes([7, 200])))
    assert list(decoded.image.tobytes()) == [10, 20, 30, 40, 50, 60]


@pytest.mark.parametrize(
    "encode",
    [
        saved,
        lambda a: saved(a, "TIFF"),
        lambda a: saved(a.astype(">u2"), "TIFF"),
        lambda a: b"P5 9 7 65535\n" + a.astype(">u2").tobytes(),
    ],
)
def test_sixteen_bit_grey_gives_the_high_byte(encode):
    values = noise(9, 7, 1, top=65535)
    assert np.array_equal(decode(encode(values)).image, np.dstack([values // 256] * 3))


@pytest.mark.parametrize("value", [np.float32(0.5), np.float32("nan"), np.int32(-3), np.int32(900)])
def test_values_with_no_known_white_are_refused_rather_than_clipped(value):
    with pytest.raises(DataError, match=f"has the value {value} at x=0, y=0"):
        decode(saved(np.full((2, 2), value), "TIFF"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", UPRIGHT_VIEWS)
def test_orientation_is_reported_and_applied_only_on_request(kind, orientation):
    data = saved(noise(12, 7), kind, orientation)
    stored = np.asarray(by_pillow(data))
    ignored, applied = decode(data), decode(data, Decoding(exif="apply"))
    assert np.array_equal(ignored.image, stored)
    assert np.array_equal(applied.image, UPRIGHT_VIEWS[orientation](stored))
    assert ignored.source_size == (12, 7)
    assert applied.source_size == applied.image.size
    assert ignored.has_orientation == applied.has_orientation == (orientation != 1)


@pytest.mark.parametrize("exif", ["ignore", "apply"])
def test_a_tiff_is_turned_once_as_pillow_always_does(exif):
    pixels = noise(12, 7)
    decoded = decode(saved(pixels, "TIFF", 6), Decoding(exif=exif))
    assert np.array_equal(decoded.image, UPRIGHT_VIEWS[6](pixels))
    assert decoded.source_size == (7, 12)


@pytest.mark.parametrize("settings", [{"orientation": 0}, {"exif": b"Exif\0\0MM\0*\xff\xff"}])
def test_senseless_exif_counts_as_none(settings):
    decoded = decode(saved(noise(12, 7), "JPEG", **settings), Decoding(exif="apply"))
    assert (decoded.source_size, decoded.has_orientation) == ((12, 7), False)


def test_an_orientation_after_a_pngs_pixels_is_read():
    exif = Image.Exif()
    exif[0x0112] = 6
    chunk, plain = b"eXIf" + exif.tobytes()[6:], saved(noise(12, 7))
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    assert decode(plain[:-12] + framed + plain[-12:], Decoding(exif="apply")).image.size == (7, 12)


def test_a_draft_is_smaller_but_reports_the_full_size():
    decoded = decode(saved(noise(130, 90), "JPEG"), draft=20)
    assert (decoded.image.size, decoded.source_size) == ((33, 23), (130, 90))


@pytest.mark.parametrize("channels", [1, 3])
def test_encoders(channels):
    pixels = noise(9, 7, channels)[:, ::-1]
    assert by_pillow(encode_png(pixels)) == Image.fromarray(pixels).convert("RGB")
    assert encode_jpeg(pixels) == saved(pixels, "JPEG", quality=95)


def test_odd_real_files(real_data):
    def read(name):
        return (real_data / "odd_files" / name).read_bytes()

    for name in ("jpeg_named.png", "png_named.jpeg", "palette_1bit.bmp", "rgba_16bit.png"):
        assert decode(read(name)).image.tobytes() == by_pillow(read(name)).tobytes()
    with pytest.raises(DataError, match="12-bit"):
        decode(read("lossless_12bit.jpg"))
    turned = decode(read("exif_rotated_6.jpg"), Decoding(exif="apply"), draft=100).image
    upright = decode(read("exif_upright.jpg"), draft=100).image
    assert psnr(np.asarray(turned), np.asarray(upright)) > 20  # each has its own digit drawn on it


INK = np.uint8([[0, 255, 51]])


def indexed_ink():
    image = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    image.putpalette(bytes(9))
    return saved(image, transparency=INK.tobytes())


@pytest.mark.parametrize(
    "data",
    [
        saved(np.dstack([INK * 0] * 3 + [INK])),
        saved(np.dstack([INK * 0, INK])),
        saved(np.dstack([INK * 0] * 3 + [INK]), "TIFF"),
        indexed_ink(),
    ],
    ids=["rgba", "grey", "tiff", "palette"],
)
def test_black_ink_on_a_transparent_ground(data):
    assert np.array_equal(
        decode(data, Decoding(background="white")).image, np.dstack([255 - INK] * 3)
    )
    assert not decode(data, Decoding(background="none")).image.getbbox()
    with pytest.raises(DataError, match=r"blank on black\. Set background to white"):
        decode(data, Decoding(background="black"))


def ten_bit_files():
    grey, colour = noise(9, 7, 1, top=1023), noise(9, 7, top=1023)
    yield saved(grey), np.dstack([grey] * 3)
    yield saved(grey.astype(np.int32), "TIFF"), np.dstack([grey] * 3)
    yield raw_png((9, 7), 16, 2, [row.astype(">u2").tobytes() for row in colour]), colour


@pytest.mark.parametrize(("data", "values"), list(ten_bit_files()), ids=["grey", "signed", "rgb"])
def test_a_bit_depth_scales_wide_images(data, values):
    decoded = decode(data, Decoding(bit_depth=10))
    assert np.array_equal(decoded.image, values // 4)
    assert decoded.bits == 10
    with pytest.raises(DataError, match="bit_depth 9 allows 0 to 511"):
        decode(data, Decoding(bit_depth=9))


def test_a_bit_depth_leaves_alone_8_bits_and_a_file_that_declares_its_white():
    for data in (saved(np.uint8([[0, 255]])), b"P5 2 1 1023\n\0\0\x03\xff"):
        assert decode(data, Decoding(bit_depth=10, channels=1)).image.tobytes() == b"\0\xff"
