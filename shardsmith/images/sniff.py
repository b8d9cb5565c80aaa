"""The types of image file, told by name or by first bytes. No decoder is imported."""

import re
from typing import NamedTuple


class ImageType(NamedTuple):
    """Pillow's plugin for a type, a pattern for its first 18 bytes, and its other extensions."""

    plugin: str
    signature: bytes
    also: str = ""


# By usual extension.
TYPES = {
    "jpg": ImageType("Jpeg", rb"\xff\xd8\xff", "jpeg jfif jpe mpo"),
    "png": ImageType("Png", rb"\x89PNG\r\n\x1a\n", "apng"),
    "ppm": ImageType("Ppm", rb"P[36]\s", "pnm"),
    "pgm": ImageType("Ppm", rb"P[1245]\s", "pbm"),
    # "BM" alone could begin any text.
    "bmp": ImageType("Bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "dib"),
    "tif": ImageType("Tiff", rb"II[*+]\0|MM\0[*+]", "tiff"),
    "webp": ImageType("WebP", rb"RIFF.{4}WEBP"),
    "gif": ImageType("Gif", rb"GIF8[79]a"),
    "avif": ImageType("Avif", rb".{4}ftypavi[fs]", "avifs"),
    "jp2": ImageType("Jpeg2K", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", "j2k j2c jpf jpx"),
    "qoi": ImageType("Qoi", rb"qoif"),
    "dds": ImageType("Dds", rb"DDS \x7c\0\0\0"),
    "psd": ImageType("Psd", rb"8BPS\0\x01"),
    "ras": ImageType("Sun", rb"\x59\xa6\x6a\x95"),
    "sgi": ImageType("Sgi", rb"\x01\xda[\0\x01][\x01\x02]"),
    "pcx": ImageType("Pcx", rb"\x0a[\0\x02\x03\x05]\x01[\x01\x02\x04\x08]"),
    # TGA has no signature, so these are the values that its header can hold.
    "tga": ImageType("Tga", rb".[\0\x01][\x01-\x03\x09-\x0b].{13}[\x01\x08\x10\x18\x20]"),
}
IMAGE_EXTENSIONS = frozenset(
    f".{each}" for usual, kind in TYPES.items() for each in (usual, *kind.also.split())
)
TORCHVISION_EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"}
)
_UNREADABLE = {
    f".{extension}": name
    for name, extensions in {
        "a HEIC image": "heic heif hif",
        "a DICOM image": "dcm dicom",
        "a NIfTI volume": "nii",
        "a JPEG XL image": "jxl",
        "an image of high dynamic range": "exr hdr",
        "a camera's raw image": "arw cr2 cr3 dng nef orf raf rw2",
        "a whole-slide image": "svs ndpi",
        "a vector drawing": "svg eps",
    }.items()
    for extension in extensions.split()
}
_SIGNATURES = re.compile(
    b"|".join(b"(?P<%b>%b)" % (usual.encode(), kind.signature) for usual, kind in TYPES.items()),
    re.DOTALL,
)


def image_type(data: bytes | memoryview) -> str | None:
    """The key in `TYPES` of an encoded image; None for anything else. 18 bytes suffice."""
    found = _SIGNATURES.match(data)
    return found.lastgroup if found else None


def is_image_name(name: str, extensions: frozenset[str] = IMAGE_EXTENSIONS) -> bool:
    """Whether a file's name ends in one of ``extensions``, in any case."""
    return _extension(name) in extensions


def why_unreadable(name: str) -> str | None:
    """The reason to reject a file that is named as an image which Pillow cannot decode."""
    kind = _UNREADABLE.get(_extension(name.removesuffix(".gz")))
    return kind and f"is {kind}, which cannot be read. Convert it to PNG or JPEG."


def is_any_image(name: str) -> bool:
    """Whether the name is an image's, even of a type that cannot be read and is a bad item."""
    return is_image_name(name) or why_unreadable(name) is not None


def ends_whole(data: bytes | memoryview) -> bool:
    """Whether this is a JPEG or PNG that ends as one should. If not, only decoding can tell."""
    if data[:3] == b"\xff\xd8\xff":
        return data[-2:] == b"\xff\xd9"
    return data[:8] == b"\x89PNG\r\n\x1a\n" and data[-8:] == b"IEND\xaeB`\x82"


def _extension(name: str) -> str:
    return name[name.rfind(".") :].lower()
