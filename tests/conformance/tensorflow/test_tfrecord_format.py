"""TFRecord framing against TensorFlow's own reader and writer."""

import gzip
import io
import zlib

import numpy as np
import pytest
import tensorflow as tf

from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord import example

# TensorFlow's name for each compression, and how to apply and undo it.
COMPRESSIONS = {
    "none": ("", bytes, bytes),
    "gzip": ("GZIP", gzip.compress, gzip.decompress),
    "zlib": ("ZLIB", zlib.compress, zlib.decompress),
}
RECORDS = [np.random.RandomState(size).bytes(size) for size in (5, 0, 1, 255, 256, 70_000, 2**20)]


def written_by_tensorflow(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for data in records:
            writer.write(data)
    return path.read_bytes()


def read_by_us(content):
    records = list(tfrecord.read_records(io.BytesIO(content).read))
    assert all(record.is_sound for record in records)
    return [record.data for record in records]


def read_by_tensorflow(path, compression=""):
    return list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_reads_what_we_frame(tmp_path, compression):
    name, compress, _ = COMPRESSIONS[compression]
    (tmp_path / "ours").write_bytes(compress(b"".join(map(tfrecord.frame, RECORDS))))
    assert read_by_tensorflow(tmp_path / "ours", name) == RECORDS


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_we_recognise_and_read_what_tensorflow_writes(tmp_path, compression):
    name, _, decompress = COMPRESSIONS[compression]
    theirs = written_by_tensorflow(tmp_path / "theirs", RECORDS, name)
    assert tfrecord.compression_of(theirs[:512]) == compression
    assert read_by_us(decompress(theirs)) == RECORDS


def test_a_record_in_pieces_equals_tensorflows(tmp_path):
    for data in RECORDS:
        theirs = written_by_tensorflow(tmp_path / "theirs", [data])
        assert b"".join(tfrecord.frame_pieces([data[:3], b"", memoryview(data)[3:]])) == theirs
        assert tfrecord.unframe(theirs) == data


@pytest.mark.parametrize("sign", [b"\x1f\x8b\x08", b"\x78\x9c"], ids=["gzip", "zlib"])
def test_a_plain_file_that_begins_like_a_compressed_one(tmp_path, sign):
    theirs = written_by_tensorflow(tmp_path / "theirs", [bytes(int.from_bytes(sign, "little"))])
    assert theirs.startswith(sign)
    assert tfrecord.compression_of(theirs[:512]) == "none"


def test_real_imagenet_records_are_read_as_tensorflow_reads_them(real_data):
    count = 0
    for shard in sorted((real_data / "imagenet_tfrecords").iterdir()):
        records = read_by_us(shard.read_bytes())
        assert records == read_by_tensorflow(shard)
        for data in records:
            rewritten = example.encode_example(example.decode_example(data))
            assert tf.train.Example.FromString(rewritten) == tf.train.Example.FromString(data)
        count += len(records)
    assert count == 512 + 128
