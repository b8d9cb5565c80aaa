import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from shardsmith.policy.duplicates import Duplicates, Pairs, label_conflicts, originals

# Each sample's key and split, and the pairs of keys that are near.
SAMPLES = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), min_size=1, max_size=24)
NEAR = st.sets(st.sampled_from(list(itertools.combinations(range(1, 7), 2))))


def made(samples, near):
    keys, splits = map(list, zip(*samples, strict=True))
    links = [(keys.index(a), keys.index(b), 800) for a, b in sorted(near) if {a, b} <= set(keys)]
    pairs = Pairs(*np.array(links, np.int64).reshape(-1, 3).T)
    every = [
        (one, other, 1000 if a == b else 800)
        for (one, a), (other, b) in itertools.combinations(enumerate(keys), 2)
        if (a == b != 0) or (min(a, b), max(a, b)) in near
    ]
    return Duplicates(originals(np.array(keys)), pairs), np.array(splits), every


@given(SAMPLES, NEAR)
def test_pairs_counts_and_groups_agree_with_comparing_everything(samples, near):
    found, splits, every = made(samples, near)
    assert list(found.pairs(splits, 24).rows()) == sorted(every, key=lambda pair: -pair[2])
    across = [similarity for a, b, similarity in every if splits[a] != splits[b]]
    assert found.count_across(splits) == (across.count(1000), across.count(800))
    one, other, weights = np.array(every, int).reshape(-1, 3).T
    expected = connected_components(coo_matrix((weights, (one, other)), (len(splits),) * 2))[1]
    assert found.groups().tolist() == [expected.tolist().index(each) for each in expected]


@given(SAMPLES, NEAR)
def test_the_shortest_list_still_shows_each_sample_with_each_split_that_has_it(samples, near):
    found, splits, every = made(samples, near)

    def met(pairs):
        return {(x, splits[y], kind) for a, b, kind in pairs for x, y in ((a, b), (b, a))}

    assert met(found.pairs(splits, 1).rows()) == met(every)


def test_many_copies_give_a_list_that_grows_only_with_their_number():
    found, splits = Duplicates(np.zeros(100_000, int), Pairs.none()), np.arange(100_000) % 2
    assert len(found.pairs(splits, 2).first) < 4 * 100_000
    assert found.count_across(splits) == (50_000**2, 0)


def test_a_conflict_is_one_pair_for_each_group_and_needs_two_labels():
    groups, labels = np.array([0, 0, 0, 0, 4, 4, 6, 6]), np.array([1, 1, 2, 3, 5, 5, 7, -1])
    assert list(label_conflicts(groups, labels).rows()) == [(0, 2, 1000)]
