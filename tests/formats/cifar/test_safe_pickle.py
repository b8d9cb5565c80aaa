import pickle
import tracemalloc

import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats.cifar.safe_pickle import loads
from tests.support.plain_cifar import python2_pickle

GRID = np.arange(6, dtype=np.uint8).reshape(2, 3) + 200


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("array", [GRID, np.asfortranarray(GRID), GRID.astype(">i4"), GRID[:0]])
def test_arrays_of_every_protocol(array, protocol):
    found = loads(pickle.dumps({"data": array, "labels": [1, np.int64(2)]}, protocol))
    assert np.array_equal(found["data"], array)
    assert found["labels"] == [1, 2]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_python_2():
    content = python2_pickle({"data": GRID})
    assert np.array_equal(pickle.loads(content, encoding="bytes")[b"data"], GRID)
    assert np.array_equal(loads(content)[b"data"], GRID)
    assert loads(b"(dp0\nS'data'\np1\nS'\\xff\\x00'\np2\ns.") == {b"data": b"\xff\0"}


@pytest.mark.parametrize("call", [b"cos\nmkdir\n(V%b\ntR.", b"(V%b\nios\nmkdir\n."])
def test_no_code_runs(call, tmp_path):
    with pytest.raises(DataError, match=r"names os\.mkdir, which could run code"):
        loads(call % bytes(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


def test_arrays_of_objects_are_refused():
    with pytest.raises(DataError, match="only numbers"):
        loads(pickle.dumps(np.array([None])))


DOUBLED = b")" + b"2\x86" * 60  # a tuple with 2**60 leaves
HUGE = (2**31 - 1).to_bytes(4, "little")
GREEDY = {
    "bytes": b"B" + HUGE,
    "bytearray": b"\x96" + HUGE + bytes(4),
    "bytearray call": b"cbuiltins\nbytearray\nJ" + HUGE + b"\x85R.",
    "memo": b"Nr" + HUGE,
    "slow key": b"}" + DOUBLED + b"Ns.",
    "deep key": b"()" + b"\x85" * 9_000 + b"Nd.",
    "slow set member": b"(" + DOUBLED + b"\x91.",
    "slow type": b"cnumpy\nndarray\n)" + DOUBLED + b"C\0\x87R.",
    "repeated side": b"cnumpy\nndarray\nC\1xJ" + HUGE + b"\x86Vu1\nC\0\x87R.",
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_small_file_cannot_ask_for_much(name):
    tracemalloc.start()
    try:
        with pytest.raises(DataError):
            loads(GREEDY[name])
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
