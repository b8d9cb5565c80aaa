import pickle
import pickletools

import numpy as np
import pytest

from shardsmith.formats import worker_pickle
from shardsmith.formats.cifar import safe_pickle


def written(count, array_type):
    images = np.random.RandomState(0).randn(count, 3, 32, 32).astype("<f4")
    labels = np.arange(count) - 1
    head, tail = worker_pickle.head(count, array_type), worker_pickle.tail(labels, array_type)
    return head + images.tobytes() + tail, images, labels


def test_mxnet_vector():
    assert worker_pickle.mxnet_header((1, 2), "int32") + b"\1\0\0\0\2\0\0\0" == bytes.fromhex(
        "c9fa93f9 00000000 02000000 01000000 00000000 02000000 00000000 01000000 00000000"
        "04000000 01000000 02000000"
    )


@pytest.mark.parametrize("count", [0, 1, 7])
def test_pickle_loads_writable_arrays_without_numpy_2s_names(count):
    content, images, labels = written(count, "numpy")
    x, y = pair = pickle.loads(pickle.loads(content))
    assert (type(pair), x.dtype, y.dtype, x.flags.writeable) == (list, "float32", "int32", True)
    assert np.array_equal(x, images)
    assert np.array_equal(y, labels)
    texts = {text for _, text, _ in pickletools.genops(pickle.loads(content)) if type(text) is str}
    assert texts == {"numpy", "ndarray", "builtins", "bytearray", "float32", "int32"}


@pytest.mark.parametrize("array_type", ["numpy", "mxnet"])
@pytest.mark.parametrize("count", [0, 3])
def test_our_own_readers_find_what_was_written(count, array_type):
    content, images, labels = written(count, array_type)
    x, y = safe_pickle.loads(safe_pickle.loads(content))
    assert np.array_equal(x, images)
    assert np.array_equal(y, labels)
    assert worker_pickle.parse_head(content[:512]) == (count, array_type)
    tail = worker_pickle.tail(labels, array_type)[worker_pickle.labels_offset(count, array_type) :]
    assert tail[: 4 * count] == labels.astype("<i4").tobytes()


def test_another_pickle_has_no_head():
    assert worker_pickle.parse_head(pickle.dumps(pickle.dumps([1, 2]))) is None
