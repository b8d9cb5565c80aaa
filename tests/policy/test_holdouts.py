"""Holdouts that are drawn by content: exact, stratified, stable, and without leaks."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix, csgraph

from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.dividing import DivisionParams, divide
from shardsmith.pipelines.holdouts import draw_holdouts
from shardsmith.policy.groups import join_groups
from tests.support.partitions import (
    count_table,
    divided,
    index_of,
    joined,
    sizes_of,
    sorted_labels,
    training_rows,
)

LABELS = sorted_labels(10, 100)
SEEDS = st.integers(0, 2**32 - 1)
CLASS_SIZES = st.lists(st.integers(1, 60), min_size=1, max_size=12).map(lambda sizes: [40, *sizes])


def sides(samples, **values):
    """The images of val and of test. ``samples`` are pairs of label and image."""
    labels, images = np.array(samples).T
    result = divided(labels, images, **values)
    return set(images[result.val]), set(images[result.test])


@given(CLASS_SIZES, st.sampled_from([0.05, 0.1, 0.29]), st.sampled_from([0, 0.2]), SEEDS, st.data())
def test_one_sample_more_or_less_moves_at_most_six_others(sizes, val, test, seed, data):
    labels = sorted_labels(len(sizes), sizes) * 2 + 1  # with room for new classes in between
    samples = list(zip(labels, range(len(labels)), strict=True))
    values = {"val": val, "test": test, "holdout_seed": seed}
    before = sides(samples, **values)
    for new in range(1000, 1006):
        changed = set()
        if data.draw(st.booleans()):
            samples.append((data.draw(st.integers(0, 2 * len(sizes))), new))
            changed.add(new)
        else:
            changed.add(samples.pop(data.draw(st.integers(0, len(samples) - 1)))[1])
        random.Random(data.draw(SEEDS)).shuffle(samples)  # as renaming does
        after = sides(samples, **values)
        assert len(((before[0] ^ after[0]) | (before[1] ^ after[1])) - changed) <= 6
        before = after


@given(CLASS_SIZES, SEEDS)
def test_the_order_of_the_files_does_not_matter(sizes, seed):
    labels = sorted_labels(len(sizes), sizes)
    samples = np.stack([labels, np.arange(len(labels))], axis=1)
    shuffled = np.random.RandomState(seed).permutation(samples)
    assert sides(samples, val=0.2, test=0.1) == sides(shuffled, val=0.2, test=0.1)


@given(st.lists(st.integers(10, 90), min_size=1, max_size=12), st.integers(10, 40), SEEDS)
def test_shares_are_exact_in_all_and_rounded_in_each_class(sizes, percent, seed):
    labels = sorted_labels(len(sizes), sizes)
    result = divided(labels, val=percent / 100, test=0.25, holdout_seed=seed)
    assert sizes_of([result.val, result.test]) == [sum(sizes) * percent // 100, sum(sizes) // 4]
    exact = np.outer([percent / 100, 0.25], sizes)
    assert np.abs(count_table(labels, [result.val, result.test]) - exact).max() < 1


def test_shares_stay_exact_among_copies():
    images = np.where(np.arange(1000) % 10 < 3, np.arange(1000) // 10 * 10, np.arange(1000))
    result = divided(LABELS, images, val=0.1, test=0.2, clients=4, client_test=0.2)
    assert count_table(LABELS, [result.val, result.test]).tolist() == [[10] * 10, [20] * 10]
    assert sizes_of(result.client_test) == [35] * 4


@given(
    scheme=st.sampled_from(["iid", "dirichlet", "inner-dirichlet", "shard"]),
    holdouts=st.sampled_from([{"val": 0.2}, {"val": 0.1, "test": 0.2}, {"folds": 4, "fold": 1}]),
    grouped=st.booleans(),
    min_size=st.integers(1, 8),
    seed=SEEDS,
)
def test_no_group_or_copy_straddles_and_no_class_vanishes(
    scheme, holdouts, grouped, min_size, seed
):
    rng = np.random.RandomState(seed)
    rare = [] if "folds" in holdouts else [1, 1, 2, 3]
    labels = sorted_labels(4 + len(rare), [150] * 4 + rare)
    images, patients = rng.randint(0, 6000, len(labels)), rng.randint(0, 200, len(labels))
    result = divided(
        labels,
        images,
        {"patient": patients},
        group_by="patient" if grouped else None,
        partition=scheme,
        clients=12,
        client_test=0.2,
        min_size=min_size,
        seed=seed,
        holdout_seed=seed,
        **holdouts,
    )
    parts = [joined(result.clients), joined(result.client_test), result.val, result.test]
    assert joined(parts) == list(range(len(labels)))
    for column in [images, patients][: 1 + grouped]:
        assert sum(len(set(column[part])) for part in parts) == len(set(column))
    assert set(labels[parts[0]]) == set(labels)
    assert min(sizes_of(result.clients)) >= min_size
    assert min(sizes_of(result.client_test)) >= 1


@given(SEEDS)
def test_groups_are_joined_as_a_graph_library_joins_them(seed):
    groupings = np.random.RandomState(seed).randint(0, 90, (3, 60))
    is_tied = (groupings[:, :, None] == groupings[:, None, :]).any(axis=0)
    expected = csgraph.connected_components(coo_matrix(is_tied))[1]
    found = join_groups(60, list(groupings))
    assert (np.equal.outer(found, found) == np.equal.outer(expected, expected)).all()


def test_further_groups_stay_whole():
    links = np.arange(1000) // 4
    held = draw_holdouts(DivisionParams(val=0.2), index_of(LABELS), np.arange(1000), links=[links])
    assert len(held.val) == 200
    assert set(links[held.val]).isdisjoint(links[held.train])


def test_a_group_stays_where_it_is_when_it_grows():
    def held(patients):
        result = divided(patients % 2, columns={"p": patients}, group_by="p", val=0.2)
        return set(patients[result.val])

    assert held(np.arange(500) % 50) == held(np.arange(1500) % 50)


@pytest.mark.parametrize("seed", range(3))
def test_every_client_has_a_training_and_a_test_sample(seed):
    skewed = {"partition": "dirichlet", "alpha": 0.1, "clients": 100, "seed": seed}
    result = divided(LABELS, client_test=0.1, **skewed)
    whole = result.clients.sizes + result.client_test.sizes
    assert result.clients.sizes.min() == 1
    assert result.client_test.sizes.tolist() == np.maximum(whole // 10, 1).tolist()


@pytest.mark.parametrize("group_by", [None, "patient"])
@pytest.mark.parametrize("test", [0, 0.2])
def test_the_folds_cover_every_sample_once(group_by, test):
    labels = sorted_labels(5, [103, 52, 31, 14, 9])
    patients = np.arange(len(labels)) // 2
    results = [
        divided(labels, None, {"patient": patients}, group_by=group_by, test=test, folds=4, fold=n)
        for n in range(4)
    ]
    folds = [each.val for each in results]
    assert joined([*folds, results[0].test]) == list(range(len(labels)))
    assert np.ptp(sizes_of(folds)) <= (3 if group_by else 1)
    assert np.ptp(count_table(labels, folds), axis=0).max() <= (4 if group_by else 1)
    if group_by:
        assert max(Counter(p for fold in folds for p in set(patients[fold])).values()) == 1


@pytest.mark.parametrize(
    "scheme", [{}, {"partition": "natural"}, {"partition": "dirichlet", "clients": 3}]
)
def test_test_values_are_the_test_split_and_their_copies_train_nowhere(scheme):
    sites, images = np.array(["art", "photo", "sketch", "toy"] * 250), np.arange(1000)
    images[1] = images[0]
    result = divided(LABELS, images, {"site": sites}, by="site", test_values="art,toy", **scheme)
    assert result.test.tolist() == [n for n in range(1000) if n % 4 in (0, 3)]
    assert training_rows(result) == [n for n in range(2, 1000) if n % 4 in (1, 2)]
    assert [rows.tolist() for rows in result.dropped.values()] == [[1]]


@pytest.mark.parametrize("seed", range(5))
def test_as_many_folds_as_groups_leave_one_out_each_however_unequal(seed):
    sites = np.repeat(np.arange(5), [500, 200, 20, 20, 10])
    values = {"group_by": "site", "folds": 5, "holdout_seed": seed}
    folds = [divided(np.arange(750) % 2, None, {"site": sites}, fold=n, **values) for n in range(5)]
    assert sorted(sorted(set(sites[each.val])) for each in folds) == [[0], [1], [2], [3], [4]]


SITES = {"site": np.arange(1000) % 3, "person": LABELS}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"val": 0.05, "group_by": "site"}, "50 samples, but only 0.*3, of 333 to 334 samples"),
        ({"val": 0.3, "group_by": "person"}, "every class must keep one.*change group_by"),
        ({"folds": 4, "fold": 0, "group_by": "site"}, "only 3 groups of site. Lower it"),
        ({"folds": 2, "fold": 0, "group_by": "person"}, "class 0 lies wholly in fold"),
        ({"by": "site", "test_values": "3"}, "has 3, but column site has only 0, 1, 2"),
        ({"by": "site", "test_values": "0,1,2"}, "every value of column site"),
        ({"by": "person", "test_values": "4"}, "no training sample of class 4"),
        (
            {"partition": "natural", "by": "site", "group_by": "site", "client_test": 0.2},
            "client 0 can set no sample aside",
        ),
    ],
)
def test_what_cannot_be_held_out_is_refused(values, words):
    with pytest.raises(DataError, match=words):
        divide(DivisionParams(**values), index_of(LABELS, columns=SITES))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"folds": 3}, "folds is set, but fold is missing"),
        ({"fold": 0}, "fold is set, but folds is missing"),
        ({"folds": 3, "fold": 3}, "Give 0 to 2"),
        ({"folds": 3, "fold": 0, "val": 0.1}, "folds and val"),
        ({"test_values": "a"}, "by is missing"),
        ({"test_values": "a", "by": "site", "test": 0.1}, "test_values and test"),
        ({"from_partition": "p.json", "folds": 3, "fold": 0}, "from_partition and folds"),
    ],
)
def test_holdouts_that_contradict_each_other_are_refused(values, words):
    with pytest.raises(UsageError, match=words):
        DivisionParams.parse(values)
