import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.arrays import boundaries, even_sizes, items_at, ranges, windows


def test_boundaries_do_not_overflow_a_narrow_type():
    assert boundaries(np.full(2, 2**32 - 1, np.uint32)).tolist() == [0, 2**32 - 1, 2**33 - 2]


def test_the_first_runs_get_one_more():
    assert even_sizes(11, 4).tolist() == [3, 3, 3, 2]


def test_ranges_are_joined():
    assert ranges(np.array([7, 0, 2]), np.array([2, 0, 3])).tolist() == [7, 8, 2, 3, 4]


@given(st.lists(st.integers(0, 30)), st.integers(1, 50), st.integers(1, 8))
def test_windows_cover_everything_and_are_as_long_as_allowed(weights, budget, at_most):
    cuts = list(windows(np.array(weights, np.int64), budget, at_most))
    assert [n for cut in cuts for n in range(*cut)] == list(range(len(weights)))
    for start, stop in cuts:
        assert stop - start <= at_most
        assert stop - start == 1 or sum(weights[start:stop]) <= budget
        is_full = stop - start == at_most or sum(weights[start : stop + 1]) > budget
        assert is_full or stop == len(weights)


def test_items_overlap_and_reach_the_last_byte():
    items = items_at(memoryview(b"abcde"), np.array([2, 0, 1]), "S3")
    assert items.tolist() == [b"cde", b"abc", b"bcd"]
