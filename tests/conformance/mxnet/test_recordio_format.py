"""RecordIO framing against MXNet's own reader and writer."""

import struct
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mxnet import recordio as mx

from shardsmith.formats.recordio import codec as recordio

MAGIC = struct.pack("<I", 0xCED7230A)
# The magic word cuts a record into parts where it is aligned, and only there.
DATA = st.lists(st.just(MAGIC) | st.binary(max_size=9), max_size=6).map(b"".join)
AWKWARD = [b"", MAGIC, MAGIC * 3, b"abcd" + MAGIC + b"ef", b"a" + MAGIC, b"abcd" + MAGIC]


def opened(folder, mode):
    return closing(mx.MXIndexedRecordIO(str(folder / "a.idx"), str(folder / "a.rec"), mode))


def written_by_mxnet(folder, records):
    """Each record's bytes on disk, and the index; keys run from 1."""
    with opened(folder, "w") as writer:
        for key, data in enumerate(records, 1):
            writer.write_idx(key, data)
        bounds = [*writer.idx.values(), writer.tell()]
    content = (folder / "a.rec").read_bytes()
    return [content[a:b] for a, b in pairwise(bounds)], (folder / "a.idx").read_bytes()


def read_by_mxnet(folder, content, sizes):
    """The records, fetched backwards so that each needs its index line."""
    keys, offsets = np.arange(len(sizes)) + 1, np.cumsum([0, *sizes[:-1]])
    (folder / "a.rec").write_bytes(content)
    (folder / "a.idx").write_bytes(b"".join(recordio.index_lines(keys, offsets)))
    with opened(folder, "r") as reader:
        return [reader.read_idx(key) for key in reversed(reader.keys)][::-1]


@given(st.lists(DATA, min_size=1, max_size=5))
@example(AWKWARD)
def test_mxnet_reads_what_we_frame(tmp_path, records):
    framed = [recordio.frame(data) for data in records]
    assert read_by_mxnet(tmp_path, b"".join(framed), [len(one) for one in framed]) == records


@given(st.lists(DATA, min_size=1, max_size=5))
@example(AWKWARD)
def test_we_read_what_mxnet_writes_and_write_the_same(tmp_path, records):
    theirs, _ = written_by_mxnet(tmp_path, records)
    assert [recordio.unframe(record) for record in theirs] == records
    assert [recordio.frame(data) for data in records] == theirs


@given(st.lists(st.tuples(DATA, st.integers(0, 2**24), st.integers(0, 2**40)), min_size=1))
@example([(payload, 2**24, 1) for payload in AWKWARD])
@example([(b"the id is the magic word", 3, 0xCED7230A)])
@example([(b"whole", 0, 1), (b"records", 1, 2)])
def test_images_in_bulk_equal_mxnets(tmp_path, images):
    payloads, labels, ids = zip(*images, strict=True)
    packed = [mx.pack(mx.IRHeader(0, label, key, 0), payload) for payload, label, key in images]
    theirs, their_index = written_by_mxnet(tmp_path, packed)
    assert tuple(map(recordio.payload_of, theirs)) == payloads

    content, sizes = recordio.frame_images(payloads, np.array(labels), np.array(ids))
    assert content == b"".join(theirs)
    assert read_by_mxnet(tmp_path, content, sizes) == packed
    assert (tmp_path / "a.idx").read_bytes() == their_index


@pytest.mark.parametrize("label", [0, 7, 2**24, [7], [7, 2], [2**24, 85742, 0]])
@pytest.mark.parametrize("payload", [b"", b"abcde", MAGIC + b"x"])
def test_image_headers(tmp_path, label, payload):
    theirs = mx.pack(mx.IRHeader(0, label, 9, 0), payload)
    assert recordio.pack_header(label, 9) + payload == theirs
    assert recordio.unpack(theirs) == recordio.ImageRecord(tuple(np.ravel(label)), 9, payload)
    assert recordio.payload_of(written_by_mxnet(tmp_path, [theirs])[0][0]) == payload


def test_a_real_face_set_is_read_as_mxnet_reads_it(real_data):
    rec = real_data / "faces_reference" / "train.rec"
    content = rec.read_bytes()
    in_parts = 0
    with closing(mx.MXIndexedRecordIO(str(rec.with_suffix(".idx")), str(rec), "r")) as reader:
        ends = dict(pairwise([*sorted(reader.idx.values()), len(content)]))
        for key, start in reader.idx.items():
            record = content[start : ends[start]]
            header, payload = mx.unpack(reader.read_idx(key))
            expected = recordio.ImageRecord(tuple(np.ravel(header.label)), header.id, payload)
            assert recordio.unpack(recordio.unframe(record)) == expected
            assert recordio.payload_of(record) == payload
            in_parts += record[7] >> 5 != 0
    assert in_parts > 0
