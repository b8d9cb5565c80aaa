"""Images for the decoder's tests, some of them in forms that Pillow cannot write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

# How to see stored pixels upright, for each EXIF orientation.
UPRIGHT_VIEWS = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def noise(width, height, channels=3, top=255, seed=0):
    shape = (height, width, channels) if channels > 1 else (height, width)
    values = np.random.RandomState(seed).randint(0, top + 1, shape)
    return values.astype(np.uint8 if top < 256 else np.uint16)


def saved(pixels, kind="PNG", orientation=None, **settings):
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    if orientation is not None:
        settings["exif"] = Image.Exif()
        settings["exif"][0x0112] = orientation
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def by_pillow(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def raw_png(size, bits, colour_type, rows):
    """A PNG with this header, whatever ``rows`` of bytes it then holds."""
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", *size, bits, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def psnr(one, other):
    error = np.mean((one.astype(float) - other) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf
