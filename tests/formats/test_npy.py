import io

import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats import npy


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["|u1", "<i8"])
@pytest.mark.parametrize("shape", [(), (0,), (10,), (2, 3, 4, 4)])
def test_numpy_agrees_both_ways(dtype, shape):
    array = np.ones(shape, dtype)
    assert np.array_equal(np.load(io.BytesIO(npy.header(dtype, shape) + array.tobytes())), array)
    header = npy.parse_header(saved(array))
    assert (header.dtype, header.shape, header.file_bytes) == (dtype, shape, len(saved(array)))


@pytest.mark.parametrize("array", [np.ones(2), np.ones((2, 3), "u1", "F"), np.ones(2, ">i8")])
def test_other_arrays_are_refused(array):
    with pytest.raises(DataError, match="uint8 or int64"):
        npy.parse_header(saved(array))
