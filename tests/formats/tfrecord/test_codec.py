import gzip
import io
import struct
import zlib

import crc32c
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.errors import DataError
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import decode_example
from tests.support.plain_tfrecord import framed, masked_crc

WRITTEN_BY_TENSORFLOW = bytes.fromhex(
    "3800000000000000 a3797d57 0a360a1a0a11696d6167652f636c6173732f6c6162656c12051a030a0107"
    "0a180a0d696d6167652f656e636f64656412070a050a03616263 02ed6e8e"
)


def records_of(content):
    return list(tfrecord.read_records(io.BytesIO(content).read))


def test_vector():
    data = tfrecord.unframe(WRITTEN_BY_TENSORFLOW)
    assert decode_example(data) == {
        "image/class/label": ("int64_list", [7]),
        "image/encoded": ("bytes_list", [b"abc"]),
    }
    assert tfrecord.frame(data) == WRITTEN_BY_TENSORFLOW == framed(data)
    assert b"".join(tfrecord.index_lines(np.array([72, 16]))) == b"0 72\n72 16\n"


@given(st.lists(st.binary(max_size=300), max_size=5))
def test_round_trip(datas):
    content = b"".join(map(tfrecord.frame, datas))
    assert content == b"".join(map(framed, datas))
    assert records_of(content) == [(data, True) for data in datas]


def test_every_cut_and_every_flipped_byte_is_noticed():
    for place in range(len(WRITTEN_BY_TENSORFLOW)):
        flipped = bytearray(WRITTEN_BY_TENSORFLOW)
        flipped[place] ^= 1
        with pytest.raises(DataError, match="CRC"):
            tfrecord.unframe(bytes(flipped))
        if place:
            with pytest.raises(DataError, match="cut short"):
                records_of(WRITTEN_BY_TENSORFLOW[:place])


def test_a_length_past_the_limit_is_refused_unread():
    length = struct.pack("<Q", 2**29 + 1)
    with pytest.raises(DataError, match="limit of 512 MiB"):
        records_of(length + masked_crc(length))


def test_compression_is_judged_by_the_length_crc_first():
    assert tfrecord.compression_of(gzip.compress(WRITTEN_BY_TENSORFLOW)) == "gzip"
    assert tfrecord.compression_of(zlib.compress(WRITTEN_BY_TENSORFLOW)) == "zlib"
    for sign in (b"\x1f\x8b\x08", b"\x78\x9c"):
        length = sign.ljust(8, b"\0")
        assert tfrecord.compression_of(length + masked_crc(length)) == "none"


def test_crcs_are_another_librarys_at_every_length_and_alignment():
    """Vector code takes a different path for each."""
    content = memoryview(np.random.RandomState(0).bytes(2**20 + 64))
    for length in (*range(1100), 4095, 4096, 65_537, 2**20):
        data = content[length % 61 :][:length]
        crc = crc32c.crc32c(data)
        due = struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
        assert tfrecord.frame_pieces([data[: length // 3], data[length // 3 :]])[-1] == due
