import numpy as np
import pytest

from shardsmith.core.arrays import Ragged


def test_ragged():
    def plain(ragged):
        return [each.tolist() for each in ragged]

    lists = Ragged.of([np.array(each, int) for each in ([1, 2], [], [3], [4, 5, 6])])
    assert plain(lists.take(np.array([3, 1, 0]))) == [[4, 5, 6], [], [1, 2]]
    assert plain(lists.without(np.array([0, 2, 5]))) == [[2], [], [], [4, 5]]
    assert plain(Ragged.joined(lists, Ragged.of([]), lists)) == plain(lists) * 2
    assert (len(lists), lists[-1].tolist(), plain(lists[::2])) == (4, [4, 5, 6], [[1, 2], [3]])
    with pytest.raises(IndexError):
        lists[4]
