import subprocess
import sys

import pytest

from shardsmith.images.sniff import (
    IMAGE_EXTENSIONS,
    ends_whole,
    image_type,
    is_image_name,
    why_unreadable,
)
from tests.support.image_bytes import noise, saved


@pytest.mark.parametrize(
    ("kind", "channels", "expected"),
    [
        ("JPEG", 3, "jpg"),
        ("PNG", 3, "png"),
        ("PPM", 3, "ppm"),
        ("PPM", 1, "pgm"),
        ("BMP", 3, "bmp"),
        ("TIFF", 3, "tif"),
        ("WEBP", 3, "webp"),
        ("GIF", 3, "gif"),
        ("AVIF", 3, "avif"),
        ("JPEG2000", 3, "jp2"),
        *((kind, 3, kind.lower()) for kind in ("QOI", "DDS", "SGI", "PCX", "TGA")),
        ("EPS", 3, None),
    ],
)
def test_eighteen_bytes_tell_the_type(kind, channels, expected):
    assert image_type(saved(noise(8, 8, channels), kind)[:18]) == expected


@pytest.mark.parametrize("data", [b"", b"BMW and other makes of car", b"RIFF\0\0\0\0WAVE", b"P6x"])
def test_lookalikes_are_no_images(data):
    assert image_type(data) is None


def test_names_tell_what_is_read_and_what_is_an_image_that_cannot_be():
    for name in ("a.JFIF", "a.jpe", "a.gif", "a.avif", "a.jp2", "a.mpo", "b/a.pnm", "a.jpg"):
        assert is_image_name(name, IMAGE_EXTENSIONS)
        assert why_unreadable(name) is None
    assert why_unreadable("IMG_1.HEIC").startswith("is a HEIC image")
    assert why_unreadable("scan.dcm").startswith("is a DICOM image")
    assert why_unreadable("brain.nii.gz").startswith("is a NIfTI volume")
    assert why_unreadable("notes.txt") is None


def test_sniffing_does_not_import_pillow():
    code = "import sys, shardsmith.images.sniff; sys.exit('PIL' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("held", [bytes, memoryview])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_only_an_untouched_image_ends_whole(kind, held):
    data = saved(noise(8, 8, 3), kind)
    assert ends_whole(held(data))
    assert not any(ends_whole(held(each)) for each in (data[:-1], data[1:], data + b"\0", b""))
