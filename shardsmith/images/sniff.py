"""Tell an image's type from its first bytes, without importing a decoder."""

import re

EXTENSIONS = frozenset({".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"})

_SIGNS = re.compile(
    rb"(?P<jpg>\xff\xd8\xff)"
    rb"|(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<ppm>P[36]\s)"
    rb"|(?P<pgm>P[1245]\s)"  # with its 1-bit form, which the same decoders read
    rb"|(?P<bmp>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)"  # "BM" alone could begin any text
    rb"|(?P<tif>II[*+]\0|MM\0[*+])"
    rb"|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)


def image_type(data: bytes | memoryview) -> str | None:
    """One of jpg, png, ppm, pgm, bmp, tif and webp; None for anything else. 18 bytes suffice."""
    found = _SIGNS.match(data)
    return found.lastgroup if found else None


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in EXTENSIONS


def ends_whole(data: bytes | memoryview) -> bool:
    """Whether this is a JPEG or PNG that ends as one should. If not, only decoding can tell."""
    if data[:3] == b"\xff\xd8\xff":
        return data[-2:] == b"\xff\xd9"
    return data[:8] == b"\x89PNG\r\n\x1a\n" and data[-8:] == b"IEND\xaeB`\x82"
