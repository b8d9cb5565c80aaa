"""Our tf.train.Example against TensorFlow's messages and its parsing op."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from shardsmith.formats.tfrecord.example import Feature, decode_example, encode_example

DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}
VALUES = {
    "bytes_list": st.binary(max_size=200),
    "float_list": st.floats(width=32, allow_nan=False),
    "int64_list": st.integers(-(2**63), 2**63 - 1),
}
FEATURE = st.one_of(
    st.builds(Feature, st.just(kind), st.lists(values, max_size=20))
    for kind, values in VALUES.items()
)
FEATURES = st.dictionaries(st.text("ab/é画", min_size=1, max_size=4), FEATURE, min_size=1)
EXTREMES = {
    "a": Feature("int64_list", [-(2**63), -1, 0, 127, 128, 2**63 - 1]),
    "ab": Feature("bytes_list", [b"", bytes(range(256)) * 100]),
    "b": Feature("float_list", [float("-inf"), 0.5]),
}


def their_example(features):
    messages = {
        key: tf.train.Feature(**{kind: {"value": values}} if kind else {})
        for key, (kind, values) in features.items()
    }
    return tf.train.Example(features=tf.train.Features(feature=messages))


@given(FEATURES)
@example(EXTREMES)
def test_tensorflow_parses_our_examples(features):
    ours = encode_example(features)
    assert tf.train.Example.FromString(ours) == their_example(features)
    # Training code uses this op, which has a parser of its own.
    wanted = {key: tf.io.VarLenFeature(DTYPES[kind]) for key, (kind, _) in features.items()}
    parsed = tf.io.parse_single_example(ours, wanted)
    for key, (_, values) in features.items():
        assert parsed[key].values.numpy().tolist() == values


@given(FEATURES)
@example(EXTREMES | {"unset": Feature(None, [])})
@example({})
def test_we_parse_tensorflows_examples(features):
    theirs = their_example(features)
    assert decode_example(theirs.SerializeToString()) == features
    assert tf.train.Example.FromString(encode_example(theirs.features.feature)) == theirs


def test_plain_values_parse_as_fixed_length_features():
    ours = encode_example({"raw": b"\0\xff", "text": "é", "label": 7, "box": np.eye(2) / 4})
    wanted = {
        "raw": tf.io.FixedLenFeature([], tf.string),
        "text": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "box": tf.io.FixedLenFeature([2, 2], tf.float32),
    }
    parsed = {key: x.numpy().tolist() for key, x in tf.io.parse_example([ours], wanted).items()}
    box = [[0.25, 0], [0, 0.25]]
    assert parsed == {"raw": [b"\0\xff"], "text": [b"\xc3\xa9"], "label": [7], "box": [box]}


# Our message types are made on first use, so each step uses what it imports.
USE_OURS = """
from shardsmith.formats.tfrecord.example import decode_example, encode_example
assert decode_example(encode_example({"label": 7}))["label"].values == [7]
"""
USE_THEIRS = """
import tensorflow as tf
theirs = tf.train.Example(features={"feature": {"label": {"int64_list": {"value": [8]}}}})
"""
USE_BOTH = """
print(decode_example(theirs.SerializeToString())["label"].values)
print(tf.train.Example.FromString(encode_example({"label": 8})) == theirs)
"""


@pytest.mark.parametrize(
    "start", [USE_OURS + USE_THEIRS, USE_THEIRS + USE_OURS], ids=["ours first", "theirs first"]
)
def test_both_work_in_one_process(start):
    command = [sys.executable, "-c", start + USE_BOTH]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "[8]\nTrue\n"), run.stderr
