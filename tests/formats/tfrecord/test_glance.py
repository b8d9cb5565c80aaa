import numpy as np
import pytest

from shardsmith.formats.tfrecord.glance import glance
from tests.support.plain_tfrecord import example, labelled

IMAGE, LABEL = ["image/encoded", "image"], ["image/class/label", "label"]


def found(*examples):
    """The image and the label of each, or None for what is left to protobuf."""
    content = b"".join(data + b"gap!" for data in examples)
    stops = np.cumsum([len(data) + 4 for data in examples]) - 4
    seen = glance(memoryview(content), stops - [len(data) for data in examples], stops)
    images = [
        content[a:b] if ok else None for ok, a, b in zip(*seen.only_bytes(IMAGE), strict=True)
    ]
    labels = [int(n) if ok else None for ok, n in zip(*seen.only_integer(LABEL), strict=True)]
    return list(zip(images, labels, strict=True))


def test_lengths_and_labels_of_every_width_are_read_side_by_side():
    sizes = [0, 100, 127, 128, 2**14 - 1, 2**14, 2**21 - 1, 2**21, 5]
    labels = [0, 1, 127, 128, 2**14, 2**21, 2**31, 2**49, 2**56 - 1]
    due = [(b"p" * size, label) for size, label in zip(sizes, labels, strict=True)]
    assert found(*(example({"image/encoded": [p], "label": [n]}) for p, n in due)) == due


def test_examples_may_differ_in_their_features_and_their_order():
    boxes = {"box/x": [0.5, 0.25], "box/label": [3, 400], "text": [b"image/encoded"]}
    assert found(
        example({"label": [1], **boxes, "image": [b"a"]}),
        example({"image": [b"b"]}),
        example({}),
        example({"image": [b"second"], "label": [9], **labelled("c", 2)}),
    ) == [(b"a", 1), (b"b", None), (None, None), (b"\xff\xd8\xffc", 2)]


@pytest.mark.parametrize("values", [[1, 2], [b"1"], [1.0], [-1], [2**56]])
def test_a_label_that_is_not_one_small_integer_is_not_found_under_a_later_key(values):
    assert found(example({"image/class/label": values, "label": [1]}))[0][1] is None


@pytest.mark.parametrize(
    "unusual",
    [
        example(labelled("p", 1) | {"image/encoded": [b"a", b"b"]}),
        example(labelled("p", 1), packed=False),
        example(labelled("p", 1) | {"é": [1]}),
        example(labelled("p", 1) | {f"feature {n}": [n] for n in range(100)}),
        example(labelled("p", 1)) * 2,
        b"",
        b"\n\xff\xff\xff\xff\x0f",
    ],
)
def test_anything_unusual_is_left_to_protobuf_and_spoils_no_neighbour(unusual):
    usual = example({"image": [b"a"], "label": [7]})
    assert found(usual, unusual, usual) == [(b"a", 7), (None, None), (b"a", 7)]


def test_a_key_that_occurs_twice_is_left_to_protobuf():
    twice = example({"image": [b"a"], "imagX": [b"b"], "label": [7]}).replace(b"imagX", b"image")
    assert found(twice) == [(None, 7)]


def test_a_cut_example_is_left_to_protobuf():
    data = example(labelled("p" * 200, 1))
    assert set(found(*(data[:end] for end in range(len(data))))) == {(None, None)}
