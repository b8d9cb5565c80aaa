"""Worker pickles and .npy headers under MXNet and its NumPy 1.23."""

import pickle

import mxnet as mx
import numpy as np
import pytest

from shardsmith.formats import npy, worker_pickle

ARRAY_TYPES = {"numpy": np.ndarray, "mxnet": mx.nd.NDArray}


def round_trip(count, array_type):
    """Some images and labels, and what a trainer loads from their worker pickle."""
    random = np.random.RandomState(count)
    images = random.normal(size=(count, 3, 32, 32)).astype("<f4")
    labels = random.randint(0, 100, count).astype(np.int32)
    head, tail = worker_pickle.head(count, array_type), worker_pickle.tail(labels, array_type)
    return (images, labels), pickle.loads(pickle.loads(head + images.tobytes() + tail))


def test_this_is_the_numpy_that_mxnet_users_have():
    assert np.__version__.startswith("1.23.")


@pytest.mark.parametrize("array_type", ARRAY_TYPES)
@pytest.mark.parametrize("count", [1, 7, 300])
def test_a_worker_pickle_loads_writable(count, array_type):
    written, loaded = round_trip(count, array_type)
    assert type(loaded) is list
    for expected, array in zip(written, loaded, strict=True):
        assert type(array) is ARRAY_TYPES[array_type]
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
        values = array.asnumpy() if array_type == "mxnet" else array
        assert values.tobytes() == expected.tobytes()
        array[:] = 1
        assert array.min() == 1


@pytest.mark.parametrize("array_type", ARRAY_TYPES)
def test_a_worker_pickle_feeds_gluon(array_type):
    (images, labels), loaded = round_trip(7, array_type)
    batches = list(mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(*loaded), batch_size=3))
    assert [len(x) for x, _ in batches] == [3, 3, 1]
    assert np.array_equal(np.concatenate([x.asnumpy() for x, _ in batches]), images)
    assert np.array_equal(np.concatenate([y.asnumpy() for _, y in batches]), labels)


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3, 32, 32), "float32"), ((5,), "int32")])
def test_our_array_header_is_mxnets(shape, dtype):
    theirs = mx.nd.ones(shape, dtype=dtype).__getstate__()["handle"]
    assert worker_pickle.mxnet_header(shape, dtype) + np.ones(shape, dtype).tobytes() == theirs


@pytest.mark.parametrize(("shape", "dtype"), [((4, 3, 5, 6), "|u1"), ((4,), "<i8"), ((0,), "<i8")])
def test_npy_files_equal_those_of_numpy_1_23(tmp_path, shape, dtype):
    array = np.random.RandomState(0).randint(0, 256, shape).astype(dtype)
    np.save(tmp_path / "theirs.npy", array)
    theirs = (tmp_path / "theirs.npy").read_bytes()
    assert npy.header(dtype, shape) + array.tobytes() == theirs
    assert npy.parse_header(theirs) == npy.Header(dtype, shape, len(theirs) - array.nbytes)
