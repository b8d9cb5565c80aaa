"""What holds for every scheme."""

import hashlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardsmith.core.errors import DataError, UsageError
from shardsmith.policy.partition import partition
from tests.support.partitions import EVERY_SCHEME, joined, settings_for, sizes_of, sorted_labels

LABELS = sorted_labels(6, 20)


@pytest.mark.parametrize("case", EVERY_SCHEME)
@settings(max_examples=20)
@given(
    class_sizes=st.dictionaries(st.integers(0, 2**40), st.integers(18, 60), min_size=6, max_size=9),
    clients=st.integers(1, 6),
    min_size=st.integers(1, 6),
    alpha=st.sampled_from([1e-4, 0.05, 1, 1e4]),
    seed=st.integers(0, 2**32 - 1),
)
def test_parts_are_disjoint_complete_repeatable_and_large_enough(
    case, class_sizes, clients, min_size, alpha, seed
):
    labels = np.repeat(list(class_sizes), list(class_sizes.values()))
    labels = np.random.RandomState(seed).permutation(labels)
    arguments = settings_for(case, labels, clients) | {"min_size": min_size, "seed": seed}
    if "dirichlet" in case:
        arguments["alpha"] = alpha
    parts = partition(labels, **arguments)
    assert len(parts) == clients
    assert joined(parts) == list(range(len(labels)))
    assert all((np.diff(part) > 0).all() for part in parts)
    assert min(sizes_of(parts)) >= min_size
    assert all(map(np.array_equal, parts, partition(labels, **arguments)))


def _digest(case, labels=LABELS, seed=3):
    parts = partition(labels, **settings_for(case, labels, 4), seed=seed)
    return hashlib.sha256(str([part.tolist() for part in parts]).encode()).hexdigest()[:12]


PINNED = {
    "iid": "3a1a999f116e",
    "dirichlet": "9b49abf4d571",
    "inner-dirichlet": "576f109e68d2",
    "pathological": "6e3181961fb3",
    "extended-dirichlet": "29570ec9903a",
    "shard": "74ccda836bd2",
    "distribution": "004a081676db",
    "by-class": "9d2511299d00",
    "natural": "605e61deedf5",
    "continuous": "fbca07612e64",
    "dirichlet balanced": "c1bfdeb9ac8e",
}


@pytest.mark.parametrize("case", EVERY_SCHEME)
def test_a_seeded_result_never_changes(case):
    assert _digest(case) == PINNED[case]


@pytest.mark.parametrize("case", EVERY_SCHEME)
def test_only_the_order_of_the_labels_matters(case):
    assert _digest(case, LABELS * 10**12 + 5) == _digest(case, LABELS.astype(np.uint8))


@pytest.mark.parametrize("case", EVERY_SCHEME)
def test_the_seed_matters_except_to_natural(case):
    assert (_digest(case, seed=4) == _digest(case)) == (case == "natural")


@pytest.mark.parametrize("case", ["iid", "dirichlet", "dirichlet balanced", "inner-dirichlet"])
@pytest.mark.parametrize("clients", [120, 40])
def test_there_can_be_just_enough_samples(case, clients):
    parts = partition(LABELS, **settings_for(case, LABELS, clients), min_size=120 // clients)
    assert sizes_of(parts) == [120 // clients] * clients


@pytest.mark.parametrize("scheme", ["dirichlet", "inner-dirichlet"])
def test_no_table_of_clients_by_classes_is_held(scheme):
    labels = sorted_labels(20_000, 1)
    tracemalloc.start()
    try:
        parts = partition(labels, scheme, clients=10_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert joined(parts) == list(range(20_000))
    assert peak < 20_000 * 10_000 / 10


def test_more_clients_than_sixteen_bits_count():
    parts = partition(np.zeros(70_000, int), "natural", by=np.arange(70_000)[::-1])
    assert np.concatenate(parts).tolist() == list(range(69_999, -1, -1))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"clients": 121}, "121 clients need 121 samples.*only 120.*Lower clients"),
        ({"clients": 10, "min_size": 13}, "need 130 samples.*min_size"),
        ({"sizes": [100, 21]}, "adds up to 121.*only 120"),
        ({"sizes": [100, 2], "min_size": 3}, "client 1 only 2 samples.*entry of sizes"),
        ({"scheme": "shard", "clients": 61}, "need 122 samples.*shards_per_client"),
        ({"scheme": "by-class", "clients": 7}, "only 6 classes for 7 clients"),
        ({"scheme": "by-class", "clients": 4, "min_size": 21}, "only 20 samples.*break"),
        ({"scheme": "pathological", "clients": 2, "classes_per_client": 7}, "is 7.*only 6"),
        ({"scheme": "pathological", "clients": 61, "classes_per_client": 2}, "122 parts.*120"),
        ({"scheme": "natural", "by": [0] * 119 + [1], "clients": 4}, "client 3 only 0 samples"),
        ({"scheme": "natural", "by": ["a"] * 119 + [""]}, "empty for 1 of 120.*sample 119"),
        ({"scheme": "natural", "by": [np.nan] * 120}, "empty for 120 of 120"),
        ({"scheme": "continuous", "by": ["x"] * 120, "strictness": 1, "clients": 2}, "holds 'x'"),
        ({"scheme": "distribution", "matrix": [[21, 0, 0, 0, 0, 1]]}, "0: 21 asked, 20 there"),
        ({"scheme": "distribution", "matrix": [[1, 2]]}, "2 columns.*6 classes"),
        ({"scheme": "distribution", "matrix": [[0.6] * 6] * 2}, "add up to 1.2"),
        ({"scheme": "distribution", "matrix": [[2] * 6], "clients": 3}, "1 rows.*clients is 3"),
        ({"scheme": "distribution", "matrix": [[2] * 6, [0] * 6]}, "client 1 only 0.*row"),
        ({"scheme": "distribution", "matrix": [[-1] * 6]}, "-1.0 for client 0"),
    ],
)
def test_what_the_data_cannot_give_is_refused(arguments, words):
    with pytest.raises(DataError, match=f"(?s){words}"):
        partition(LABELS, **arguments)


@pytest.mark.parametrize(
    ("labels", "arguments", "error", "words"),
    [
        ([0, -1], {"clients": 1}, DataError, "sample 1 has the label -1"),
        ([0, 1.5], {"clients": 1}, DataError, "sample 1 has the label 1.5"),
        ([np.nan], {"clients": 1}, DataError, "label nan"),
        ([], {"clients": 1}, DataError, "no samples"),
        ([], {"scheme": "natural", "by": []}, DataError, "no samples"),
        (["cat"], {"clients": 1}, UsageError, "whole numbers"),
        ([[0, 1]], {"clients": 1}, UsageError, "shape"),
        ([0], {}, UsageError, "clients is missing"),
        ([0], {"clients": 1, "alhpa": 1}, UsageError, "Did you mean alpha"),
        ([0], {"clients": 1, "client_test": 0.5}, UsageError, "does not take client_test"),
        ([0], {"clients": 1, "by": [1]}, UsageError, "iid does not use by"),
        ([0], {"scheme": "natural", "by": [1, 2]}, UsageError, "each of 1 samples"),
        ([0], {"scheme": "distribution", "matrix": [[1], [1, 2]]}, UsageError, "one length"),
    ],
)
def test_wrong_arguments_are_named(labels, arguments, error, words):
    with pytest.raises(error, match=words):
        partition(labels, **arguments)
