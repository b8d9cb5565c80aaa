import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.errors import DataError
from shardsmith.formats.tfrecord.example import (
    decode_example,
    encode_example,
    labelled_image_pieces,
)
from tests.support.plain_tfrecord import example, parsed
from tests.support.plain_tfrecord import example as plain_example

members = (st.binary(max_size=200), st.integers(-(2**63), 2**63 - 1), st.floats(0, 9, width=32))
lists = st.one_of(*(st.lists(each, min_size=1, max_size=3) for each in members))


@given(st.dictionaries(st.text("aZ/é𝄞", min_size=1, max_size=3), lists, max_size=4), st.booleans())
def test_round_trip_with_keys_in_byte_order(features, packed):
    ordered = {key: features[key] for key in sorted(features, key=str.encode)}
    assert encode_example(features) == example(ordered)
    decoded = decode_example(example(features, packed))
    assert {key: feature.values for key, feature in decoded.items()} == features
    assert encode_example(decoded) == example(ordered)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("é", ["é".encode()]),
        (True, [1]),
        (0.5, [0.5]),
        (np.uint8(200), [200]),
        (np.array([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (np.array(["a", "bc"]), [b"a", b"bc"]),
        (bytearray(b"ab"), [b"ab"]),
        (np.array([1, 2], "<u2").data, [b"\1\0\2\0"]),
        ([], []),
    ],
)
def test_values_that_people_give(value, stored):
    assert parsed(encode_example({"x": value})) == {"x": stored}


@pytest.mark.parametrize("value", [None, {}, 2**63, [1, 2**63], [[1], [2, 3]], [1, "a"], "\udc80"])
def test_values_that_cannot_be_stored(value):
    with pytest.raises(DataError, match="the feature x"):
        encode_example({"x": value})


@pytest.mark.parametrize("size", [0, 90, 127, 128, 2**14 - 30, 2**14, 2**21])
@pytest.mark.parametrize("label", [0, 128, -1])
def test_a_labelled_image_has_the_bytes_of_any_other_example(size, label):
    due = plain_example({"image/class/label": [label], "image/encoded": [bytes(size)]})
    assert b"".join(labelled_image_pieces(bytes(size), label)) == due
