from hypothesis import given
from hypothesis import strategies as st

from shardsmith.policy.shares import assign_batches, shuffle_and_hold_out, shuffled, split_by_shares


@given(st.integers(0, 300), st.integers(0, 49), st.integers(0, 49))
def test_every_row_lands_exactly_once_in_exact_shares(count, val, test):
    splits = split_by_shares(shuffled(count, val), val / 100, test / 100)
    assert (len(splits["val"]), len(splits["test"])) == (count * val // 100, count * test // 100)
    assert sorted(row for rows in splits.values() for row in rows) == list(range(count))


def test_the_published_sizes_of_zeno():
    val, rest = shuffle_and_hold_out(50_000, 10, 0.05, 0)
    assert len(val) == 2500
    assert list(map(len, assign_batches(rest, 10, 20))) == [2380] * 10 + [2370] * 10


@given(st.integers(60, 300), st.integers(1, 7), st.sampled_from([0, 0.05, 0.3]), st.integers(1, 5))
def test_every_row_is_in_exactly_one_batch(count, batch_size, share, clients):
    val, rest = shuffle_and_hold_out(count, batch_size, share, count)
    dealt = assign_batches(rest, batch_size, clients)
    assert len(dealt) == clients
    assert sorted(row for rows in (val, *dealt) for row in rows) == list(range(count))
