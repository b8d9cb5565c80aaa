"""Each protocol's defining property, against a plain computation."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shardsmith.core.errors import DataError
from shardsmith.sidecars.partition import decode, encode
from tests.support.partitions import count_table, divided, joined, sorted_labels, training_rows

LABELS = np.concatenate([sorted_labels(10, 200), sorted_labels(10, 40)])
SPLITS = {"train": 2000, "test": 400}
SKEWED = {"partition": "dirichlet", "alpha": 0.3}


def test_the_long_tail_is_that_of_cifar_10_lt():
    labels = sorted_labels(10, 5000)
    kept = np.bincount(labels[training_rows(divided(labels, long_tail=100))])
    assert kept.tolist() == [5000, 2997, 1796, 1077, 645, 387, 232, 139, 83, 50]


@given(st.lists(st.integers(1, 80), min_size=2, max_size=8), st.integers(1, 200))
def test_the_long_tail_keeps_the_floor_of_its_curve_and_at_least_one(sizes, factor):
    labels, last = sorted_labels(len(sizes), sizes), len(sizes) - 1
    kept = np.bincount(labels[training_rows(divided(labels, long_tail=factor))])
    for k, size in enumerate(sizes):
        # n <= mean * factor ** (-k / last), in whole numbers
        fitting = [
            n for n in range(size + 1) if (n * len(sizes)) ** last * factor**k <= sum(sizes) ** last
        ]
        assert kept[k] == max(*fitting, 1)


def test_holdouts_are_drawn_before_the_tail_is_cut():
    result = divided(LABELS[:2000], val=0.1, long_tail=10)
    assert np.bincount(LABELS[result.val]).tolist() == [20] * 10
    assert np.bincount(LABELS[training_rows(result)])[[0, 9]].tolist() == [180, 18]


def test_pooled_splits_are_divided_as_one_training_split():
    values = {"clients": 5, "client_test": 0.25, **SKEWED}
    result, plain = (
        divided(LABELS, splits=SPLITS, pool_splits=True, **values),
        divided(LABELS, **values),
    )
    assert all(
        map(np.array_equal, [*result.clients, *result.tests], [*plain.clients, *plain.tests])
    )


@pytest.mark.parametrize("clients", [7, 150])
def test_the_test_split_is_dealt_in_proportion_and_to_everyone(clients):
    result = divided(LABELS, splits=SPLITS, clients=clients, deal_test=True, **SKEWED)
    assert joined(result.dealt_test) == list(range(2000, 2400))
    exact = count_table(LABELS, result.clients) * 40 / 200
    assert np.abs(count_table(LABELS, result.dealt_test) - exact).max() < 1
    assert result.dealt_test.sizes.min() >= 1


@pytest.mark.parametrize("clients", [2, 3, 6])
def test_a_natural_client_is_dealt_its_own_test_samples(clients):
    sites = np.array(["a", "b", "c"] * 800)
    sites[-1] = "new"
    natural = {"partition": "natural", "by": "site", "clients": clients}
    result = divided(LABELS, None, {"site": sites}, SPLITS, deal_test=True, **natural)
    assert joined(result.dealt_test) == list(range(2000, 2399))
    for lists in (result.clients, result.dealt_test):
        assert [sorted(set(sites[rows])) for rows in lists] == result.client_values


def test_noise_changes_its_share_on_its_share_of_the_clients_and_nothing_else():
    values = {"clients": 10, "val": 0.1, "client_test": 0.2, **SKEWED}
    clean, noisy = (
        divided(LABELS, **values),
        divided(LABELS, label_noise=0.3, noisy_clients=0.4, **values),
    )
    assert all(map(np.array_equal, clean.clients, noisy.clients))
    assert all(label != true == LABELS[row] for row, label, true in noisy.noisy_labels)
    rows = [each.row for each in noisy.noisy_labels]
    counts = [(np.isin(own, rows).sum(), len(own) * 3 // 10) for own in noisy.clients]
    assert sum(found == due for found, due in counts) == 4
    assert sum(found for found, _ in counts) == len(rows) == sum(d for f, d in counts if f == d)


def test_a_noisy_label_is_any_other_class_alike():
    pairs = Counter(each[1:] for each in divided(LABELS, label_noise=1).noisy_labels)
    assert len(pairs) == 90
    assert stats.chisquare(list(pairs.values())).pvalue > 0.001


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"splits": None, "clients": 2, "deal_test": True}, "no test split for deal_test"),
        ({"clients": 500, "deal_test": True}, r"leaves client \d+ no test sample"),
        ({"clients": 500, "label_noise": 0.1}, "less than one"),
        ({"num_classes": 1, "label_noise": 0.1}, "has one class"),
    ],
)
def test_what_the_data_cannot_give_is_refused(values, words):
    with pytest.raises(DataError, match=words):
        divided(LABELS, **{"splits": SPLITS} | values)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("dealt_test", [[0], [2001]], "samples of the test split"),
        ("dealt_test", [[2001], [2001]], "each once"),
        ("noisy_labels", [[2001, 1, 0]], "training samples only"),
        ("rotations", [90], "2 clients, but 1 angles"),
        ("rotations", [90, 45], "rotations"),
    ],
)
def test_a_partition_file_that_breaks_a_protocol_is_refused(key, value, words):
    stored = json.loads(encode(divided(LABELS, splits=SPLITS, clients=2)))
    with pytest.raises(DataError, match=words):
        decode(json.dumps(stored | {key: value}).encode(), "partition.json")
