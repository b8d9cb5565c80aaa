import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from shardsmith.images.decode import decode
from shardsmith.images.png import inflate_ahead

# Colour type, its channels, and bits.
LAYOUTS = [
    *((0, 1, depth) for depth in (1, 2, 4, 8, 16)),
    *((3, 1, depth) for depth in (1, 2, 4, 8)),
    *((kind, n, depth) for kind, n in ((2, 3), (4, 2), (6, 4)) for depth in (8, 16)),
]
WIDTH, HEIGHT = 67, 9


def chunk(kind, content):
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


def png(kind=2, channels=3, depth=8, filters=5, spare=b"", after=b""):
    rng = np.random.RandomState(0)
    row_bytes = -(-WIDTH * channels * depth // 8)
    rows = b"".join(bytes([y % filters]) + rng.bytes(row_bytes) for y in range(HEIGHT))
    stream = zlib.compress(rows + spare)
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBBBBB", WIDTH, HEIGHT, depth, kind, 0, 0, 0)),
            chunk(b"PLTE", rng.bytes(3 << depth)) if kind == 3 else b"",
            *(chunk(b"IDAT", piece) for piece in (stream[:20], stream[20:])),
            after,
            chunk(b"IEND", b""),
        ]
    )


def is_inflated_to_pillows_pixels(data):
    image = Image.open(io.BytesIO(data))
    inflate_ahead(image, data)
    assert image.tobytes() == Image.open(io.BytesIO(data)).tobytes()
    return "load_read" in vars(image)


@pytest.mark.parametrize("filters", [1, 5])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_layout_and_filter(layout, filters):
    assert is_inflated_to_pillows_pixels(png(*layout, filters))


def test_spare_data_and_animations_are_left_to_pillow():
    frames, file = [Image.new("L", (8, 8), n) for n in (1, 2)], io.BytesIO()
    frames[0].save(file, "PNG", save_all=True, append_images=frames[1:])
    assert not is_inflated_to_pillows_pixels(file.getvalue())
    assert not is_inflated_to_pillows_pixels(png(spare=b"more"))


@pytest.mark.parametrize("filters", [1, 5])
def test_an_orientation_after_the_pixels_is_still_read(filters):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = png(filters=filters, after=chunk(b"eXIf", exif.tobytes()[6:]))
    assert decode(data, exif="apply").image.size == (HEIGHT, WIDTH)
