from hypothesis import given
from hypothesis import strategies as st

from shardsmith.policy.shares import shuffled, split_by_shares


@given(st.integers(0, 300), st.integers(0, 49), st.integers(0, 49))
def test_every_row_lands_exactly_once_in_exact_shares(count, val, test):
    splits = split_by_shares(shuffled(count, val), val / 100, test / 100)
    assert (len(splits["val"]), len(splits["test"])) == (count * val // 100, count * test // 100)
    assert sorted(row for rows in splits.values() for row in rows) == list(range(count))
