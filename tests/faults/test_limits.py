"""Input past a limit is refused before it is allocated: a 1 GB cap would stop a reader that did."""

import os
import resource
import struct
import sys
import zlib

import crc32c
import pytest

from tests.support.files import put
from tests.support.launcher import run
from tests.support.small_builds import image, write_photos

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

OVER = 512 * 2**20 + 1


def refusal(folder, line, status=1):
    limits = {resource.RLIMIT_AS: 10**9, resource.RLIMIT_CPU: 10}
    result = run(line.split(), cwd=folder, limits=limits)
    assert result.status == status, result.stderr
    assert not (folder / "out").exists()
    return result.stderr


def tfrecord_head(length):
    crc = crc32c.crc32c(struct.pack("<Q", length))
    return struct.pack("<QI", length, ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def test_an_image(tmp_path):
    small = image(0, "PNG")
    header = b"IHDR" + struct.pack(">II", 15_812, 15_812) + small[24:29]
    write_photos(tmp_path / "photos", per_class=1)
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    put(tmp_path / "photos/class0/huge.png", huge)
    message = refusal(tmp_path, "imagefolder photos out --size 8")
    assert "huge.png: is 15,812 x 15,812 pixels, over the limit of 250 megapixels" in message


def test_an_image_file(tmp_path):
    os.truncate(write_photos(tmp_path / "photos", per_class=1) / "class0/000.jpg", OVER)
    assert "512 MiB" in refusal(tmp_path, "split photos out")


def test_a_tfrecord(tmp_path):
    put(shard := tmp_path / "records/train-00000-of-00001", tfrecord_head(OVER))
    os.truncate(shard, 12 + OVER + 4)
    assert "512 MiB" in refusal(tmp_path, "imagenet records out")


def test_a_tfrecord_after_decompression(tmp_path):
    zeros = zlib.compressobj(wbits=31)
    member = zeros.compress(bytes(2**20)) + zeros.flush()
    head = zlib.compressobj(wbits=31)
    content = head.compress(tfrecord_head(2**31)) + head.flush() + member * 2049
    put(tmp_path / "records/train-00000-of-00001", content)
    assert "512 MiB" in refusal(tmp_path, "imagenet records out")


def test_a_recordio_record_in_parts(tmp_path):
    """One part cannot exceed the limit, since its length has 29 bits."""
    part, payload = 2**28 + 2**20, struct.pack("<IfQQ", 0, 0, 1, 0) + image(0)
    put(
        rec := tmp_path / "faces/train.rec",
        struct.pack("<II", 0xCED7230A, 1 << 29 | part) + payload,
    )
    with rec.open("r+b") as file:
        file.seek(8 + part)
        file.write(struct.pack("<II", 0xCED7230A, 3 << 29 | part))
        file.truncate(2 * (8 + part))
    assert "512 MiB" in refusal(tmp_path, "split faces out")


def test_a_class_file(tmp_path):
    write_photos(tmp_path / "photos", per_class=1)
    put(tmp_path / "classes.txt", b"class0\n")
    os.truncate(tmp_path / "classes.txt", 16 * 2**20 + 1)
    assert "16 MiB" in refusal(tmp_path, "imagefolder photos out --classes classes.txt")


@pytest.mark.parametrize("pipeline", ["face", "cifar", "split", "sweep"])
def test_clients(pipeline, tmp_path):
    message = refusal(tmp_path, f"{pipeline} source out --clients 1000001", status=2)
    assert "1000000" in message.replace(",", "")
