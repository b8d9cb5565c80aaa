"""Our framing and index lines against DALI's tool and readers."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord import example
from tests.support.dali_tools import read_recordio, read_tfrecords, tfrecord2idx

LABELS = [3, 0, 1000, 7, 7, 1]
PIXELS = [np.random.RandomState(i).randint(0, 256, (4 + i, 9, 3), np.uint8) for i in range(6)]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def our_index(sizes):
    return b"".join(tfrecord.index_lines(np.array(sizes)))


def assert_samples(samples, payloads, rows=slice(None)):
    encoded, pixels, labels = zip(*samples, strict=True)
    assert list(encoded) == payloads[rows]
    assert [one.tolist() for one in pixels] == [one.tolist() for one in PIXELS[rows]]
    assert list(labels) == LABELS[rows]


@pytest.mark.parametrize("lengths", [[56], [0, 1, 255, 0, 70_000, 3], range(2000)])
def test_our_index_equals_tfrecord2idx(tmp_path, lengths):
    framed = [tfrecord.frame(bytes(length)) for length in lengths]
    (tmp_path / "shard").write_bytes(b"".join(framed))
    theirs = tfrecord2idx(tmp_path / "shard", tmp_path / "idx")
    assert our_index([len(record) for record in framed]) == theirs


def test_our_index_of_a_real_shard_equals_tfrecord2idx(tmp_path, real_data):
    shard = real_data / "imagenet_tfrecords" / "train-00000-of-00008"
    with shard.open("rb") as file:
        sizes = [len(r.data) + tfrecord.OVERHEAD_BYTES for r in tfrecord.read_records(file.read)]
    assert len(sizes) == 64
    assert our_index(sizes) == tfrecord2idx(shard, tmp_path / "idx")


@pytest.mark.parametrize(
    ("options", "rows"),
    [({}, slice(None)), ({"num_shards": 2, "shard_id": 1}, slice(3, None))],
    ids=["whole", "second half, which seeks by the index"],
)
def test_dali_reads_our_tfrecords(tmp_path, options, rows):
    payloads = [png(pixels) for pixels in PIXELS]
    framed = [
        tfrecord.frame(example.encode_example({"image/encoded": data, "image/class/label": label}))
        for data, label in zip(payloads, LABELS, strict=True)
    ]
    (tmp_path / "shard").write_bytes(b"".join(framed))
    (tmp_path / "idx").write_bytes(our_index([len(record) for record in framed]))
    samples = read_tfrecords([tmp_path / "shard"], [tmp_path / "idx"], **options)
    assert_samples(samples, payloads, rows)


@pytest.mark.parametrize("in_parts", [False, True])
def test_dali_reads_our_recordio(tmp_path, in_parts):
    payloads = [png(pixels) for pixels in PIXELS]
    if in_parts:  # a decoder ignores what follows a PNG's end
        payloads[2] += bytes(-len(payloads[2]) % 4) + struct.pack("<I", 0xCED7230A) + b"tail"
    keys = np.arange(len(payloads))
    content, sizes = recordio.frame_images(payloads, np.array(LABELS), keys)
    (tmp_path / "a.rec").write_bytes(content)
    (tmp_path / "a.idx").write_bytes(b"".join(recordio.index_lines(keys, sizes.cumsum() - sizes)))
    assert_samples(read_recordio(tmp_path / "a.rec", tmp_path / "a.idx"), payloads)
