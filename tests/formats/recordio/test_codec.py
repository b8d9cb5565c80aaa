import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.errors import DataError
from shardsmith.formats.recordio import codec as recordio
from tests.support.plain_recordio import MAGIC, framed, image_data

rich_in_magic = st.lists(st.just(MAGIC) | st.binary(max_size=5), max_size=6).map(b"".join)


@pytest.mark.parametrize(
    ("data", "written_by_mxnet"),
    [
        (
            recordio.pack_header(3, 1) + b"abcde",
            "0a23d7ce 1d000000 00000000 00004040 01000000 00000000 00000000 00000000"
            "61626364 65000000",
        ),
        (
            recordio.pack_header([7, 2]),
            "0a23d7ce 20000000 02000000 00000000 00000000 00000000 00000000 00000000"
            "0000e040 00000040",
        ),
        (b"abcd" + MAGIC + b"ef", "0a23d7ce 04000020 61626364 0a23d7ce 02000060 65660000"),
        (MAGIC + MAGIC, "0a23d7ce 00000020 0a23d7ce 00000040 0a23d7ce 00000060"),
    ],
)
def test_vectors(data, written_by_mxnet):
    record = bytes.fromhex(written_by_mxnet)
    assert recordio.frame(data) == record == framed(data)
    assert recordio.unframe(record) == data


@given(rich_in_magic, st.lists(st.integers(0, 2**24), max_size=3), st.integers(0, 2**64 - 1))
def test_round_trip(payload, labels, record_id):
    record = recordio.frame(recordio.pack_header(labels or 7, record_id) + payload)
    assert record == framed(image_data(labels or 7, record_id, payload))
    expected = recordio.ImageRecord(tuple(labels or [7]), record_id, payload)
    assert recordio.unpack(recordio.unframe(record)) == expected
    assert recordio.payload_of(record) == payload


@given(st.lists(rich_in_magic, max_size=5))
def test_a_batch_is_its_records_end_to_end(payloads):
    numbers = np.arange(len(payloads))
    expected = [framed(image_data(3 * n, n + 1, payload)) for n, payload in enumerate(payloads)]
    for given_as in (bytes, memoryview):
        held = list(map(given_as, payloads))
        content, sizes = recordio.frame_images(held, 3 * numbers, numbers + 1)
        assert (content, sizes.tolist()) == (b"".join(expected), list(map(len, expected)))


def test_no_number_is_written_that_float32_would_alter():
    with pytest.raises(DataError, match="alter 16777217"):
        recordio.pack_header([2**24 + 1, 5])
    with pytest.raises(DataError, match="alter 16777217"):
        recordio.frame_images([b"x"], np.array([2**24 + 1]), np.array([1]))
    with pytest.raises(DataError, match="alter 2147483648"):  # exact, but no reader's int32
        recordio.frame_images([b"x"], np.array([2**31]), np.array([1]))


def test_index_lines_of_any_number_and_size():
    keys = np.arange(70_000)
    expected = "".join(f"{key}\t{key << 20}\n" for key in range(70_000))
    assert b"".join(recordio.index_lines(keys, keys << 20)).decode() == expected
