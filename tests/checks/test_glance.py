import pytest

from shardsmith.checks.scans.glance import glance
from tests.support.plain_tfrecord import example, labelled


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("size", [0, 200, 70_000])
def test_the_picture_and_label_are_found(size, packed):
    picture, label = glance(example(labelled("p" * size, 300, text="image/encoded"), packed))
    assert (bytes(picture), label) == (b"\xff\xd8\xff" + b"p" * size, 300)


@pytest.mark.parametrize(
    "change",
    [{"image/encoded": [b"a", b"b"]}, {"image/class/label": [1, 2]}, {"image/class/label": [b"1"]}],
)
def test_anything_unusual_is_left_to_protobuf(change):
    assert glance(example(labelled("p", 1) | change)) is None


def test_a_cut_or_extended_example_is_left_to_protobuf():
    data = example(labelled("p", 1))
    assert not any(glance(data[:end]) for end in range(len(data)))
    assert glance(data + data) is None


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("label", [0, 127, 128, 2**63 - 1, -1, -(2**63)])
def test_every_64_bit_label_is_read(label, packed):
    assert glance(memoryview(example(labelled("p", label % 2**64), packed)))[1] == label
