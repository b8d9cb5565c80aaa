import dataclasses
import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardsmith.core.errors import DataError
from shardsmith.core.index import ClassName
from shardsmith.pipelines.dividing import DivisionParams
from shardsmith.pipelines.holdouts import draw_holdouts
from shardsmith.pipelines.partitioning import draw_partition
from shardsmith.policy.partition import partition
from shardsmith.policy.skew import skew_of_counts
from tests.support.partitions import (
    count_table,
    index_of,
    joined,
    plain_skew,
    sizes_of,
    sorted_labels,
)

LABELS = sorted_labels(10, 100)


def assigned(labels=LABELS, eligible=None, data=None, class_names=None, **values):
    """Hold out and partition. ``data`` has the contents of the columns ``by`` and ``groups``."""
    named = {"by": values.get("by"), "groups": values.get("group_by")}
    index = dataclasses.replace(
        index_of(
            labels, columns={named[key]: cells for key, cells in (data or {}).items() if named[key]}
        ),
        classes={label: ClassName(label, name) for label, name in (class_names or {}).items()},
    )
    params = DivisionParams(**values)
    rows = np.arange(len(labels)) if eligible is None else eligible
    return draw_partition(params, index, draw_holdouts(params, index, rows))


def on_no_client(result):
    """The training samples of a split without clients."""
    taken = [*result.clients, *result.client_test, result.val, result.test, result.unused]
    return np.delete(np.arange(result.samples), joined(taken))


@given(
    scheme=st.sampled_from(["iid", "dirichlet", "inner-dirichlet", "shard"]),
    val=st.sampled_from([0, 0.1, 0.3]),
    test=st.sampled_from([0, 0.2]),
    client_test=st.sampled_from([0, 0.25]),
    min_size=st.integers(1, 30),
    grouped=st.booleans(),
    seed=st.integers(0, 999),
)
def test_every_sample_has_one_place_and_no_group_straddles(
    scheme, val, test, client_test, min_size, grouped, seed
):
    rng = np.random.RandomState(seed)
    eligible = np.flatnonzero(rng.random_sample(1000) < 0.8)
    groups = rng.randint(0, 150, 1000) if grouped else np.arange(1000)
    result = assigned(
        eligible=eligible,
        data={"groups": groups if grouped else None},
        group_by="patient" if grouped else None,
        partition=scheme,
        clients=5,
        val=val,
        test=test,
        client_test=client_test,
        min_size=min_size,
        seed=seed,
        holdout_seed=seed,
    )
    sides = [joined(result.clients), joined(result.client_test), result.val, result.test]
    assert joined(sides) == eligible.tolist()
    assert joined([eligible, result.unused]) == list(range(1000))
    assert not len(on_no_client(result))
    assert min(sizes_of(result.clients)) >= min_size
    assert sum(len(set(groups[side])) for side in sides) == len(set(groups[eligible]))
    assert len(result.val) == pytest.approx(val * len(eligible), abs=12)
    assert len(result.test) == pytest.approx(test * len(eligible), abs=12)
    assert result.skew == pytest.approx(plain_skew(LABELS, result.clients), abs=0.00006)


@pytest.mark.parametrize(
    ("groups", "pinned"), [(None, "d3cc67ea0be7"), (np.arange(1000) % 97, "c96747512b2d")]
)
def test_seeded_holdouts_and_repairs_never_change(groups, pinned):
    shares = {"val": 0.105, "test": 0.2, "client_test": 0.1}
    result = assigned(
        data={"groups": groups},
        group_by=None if groups is None else "patient",
        partition="dirichlet",
        clients=20,
        min_size=20,
        **shares,
    )
    lists = [*result.clients, *result.client_test, result.val, result.test]
    text = str([each.tolist() for each in lists])
    assert result.moved
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == pinned


def test_without_clients_the_rest_is_train():
    result = assigned(eligible=np.arange(100, 1000), val=0.1)
    assert list(result.clients) == list(result.client_test) == []
    assert joined([on_no_client(result), result.val]) == list(range(100, 1000))
    assert result.unused.tolist() == list(range(100))


def test_what_a_scheme_leaves_is_unused():
    result = assigned(sizes=(10, 20))
    assert (sizes_of(result.clients), len(result.unused), len(on_no_client(result))) == (
        [10, 20],
        970,
        0,
    )


def test_holdouts_take_their_exact_share_of_each_class():
    labels = sorted_labels(3, [100, 200, 700])
    result = assigned(labels, val=0.29, test=0.07)
    assert count_table(labels, [result.val, result.test]).tolist() == [[29, 58, 203], [7, 14, 49]]


def test_holdouts_reach_their_total_but_leave_each_class_a_sample():
    labels = sorted_labels(60, [1] * 10 + [3] * 50)
    result = assigned(labels, val=0.25, test=0.25)
    assert len(result.val) == len(result.test) == 40
    assert set(labels[on_no_client(result)]) == set(range(60))


def test_only_its_own_seed_moves_the_validation_set():
    val = assigned(val=0.1).val.tolist()
    assert assigned(val=0.1, test=0.3, seed=5, clients=3).val.tolist() == val
    assert assigned(val=0.1, holdout_seed=1).val.tolist() != val


def test_grouped_holdouts_are_stratified():
    result = assigned(val=0.2, group_by="scan", data={"groups": np.arange(1000) // 5})
    assert np.bincount(LABELS[result.val]).tolist() == [20] * 10


@pytest.mark.parametrize("val", [0.3, 0.01, 0.99])
def test_groups_that_are_the_classes_themselves_cannot_be_held_out(val):
    with pytest.raises(DataError, match="every class must keep one for training"):
        assigned(val=val, group_by="person", data={"groups": LABELS})


def test_client_test_takes_its_share_of_each_client_and_class():
    result = assigned(partition="dirichlet", clients=8, client_test=0.2)
    test = count_table(LABELS, result.client_test)
    whole = test + count_table(LABELS, result.clients)
    assert (test.sum(axis=1) == whole.sum(axis=1) // 5).all()
    assert np.abs(test - whole * (test.sum(axis=1) / whole.sum(axis=1))[:, None]).max() < 1


def test_the_fewest_samples_move_and_from_the_largest_client():
    result = assigned(clients=4, sizes="linear", min_size=220)
    assert sizes_of(result.clients) == [220, 220, 280, 280]
    assert result.moved == (220 - 100) + (220 - 200)
    before = partition(LABELS, clients=4, sizes="linear")
    assert sum(len(set(a) - set(b)) for a, b in zip(result.clients, before, strict=True)) == 140


def test_a_redraw_comes_before_moving():
    def smallest(**values):
        result = assigned(partition="dirichlet", clients=5, **values)
        return min(sizes_of(result.clients)), result.moved

    first = min(range(8), key=lambda seed: smallest(seed=seed))
    size, moved = smallest(seed=first, min_size=smallest(seed=first)[0] + 1)
    assert size > smallest(seed=first)[0]
    assert moved == 0


@pytest.mark.parametrize("scheme", ["dirichlet", "inner-dirichlet"])
@pytest.mark.parametrize("target", [0, 0.1, 0.45, 0.7])
def test_target_skew_is_met_by_an_alpha_that_repeats_it(scheme, target):
    result = assigned(partition=scheme, clients=10, target_skew=target)
    assert plain_skew(LABELS, result.clients) == pytest.approx(target, abs=0.0201)
    again = partition(LABELS, scheme, clients=10, alpha=result.parameters["alpha"])
    assert all(map(np.array_equal, result.clients, again))


def test_skew_of_known_tables():
    def of(*cells):
        return skew_of_counts(*np.array(cells).T)

    assert of((0, 3, 10), (0, 9, 30), (1, 3, 1), (1, 9, 3)) == 0
    assert of(*((client, client * 10**9, 5) for client in range(10))) == 0.9
    assert of((0, 0, 30), (1, 1, 10)) == 0.75 * 0.25 + 0.25 * 0.75


def test_a_natural_client_has_the_same_values_in_its_training_and_test_sets():
    by = np.array(["w1", "w2", "w3", "w4"])[np.arange(1000) % 4]
    result = assigned(partition="natural", by="writer", clients=2, client_test=0.2, data={"by": by})
    for lists in (result.clients, result.client_test):
        assert [set(by[rows]) for rows in lists] == [{"w1", "w2"}, {"w3", "w4"}]


def test_the_parameters_are_those_that_were_used():
    parameters = assigned(partition="shard", clients=4, val=0.1).parameters
    assert json.loads(json.dumps(parameters)) == {
        "client_test": 0,
        "clients": 4,
        "group_by": None,
        "holdout_seed": 0,
        "min_size": 1,
        "seed": 0,
        "shards_per_client": 2,
        "test": 0,
        "val": 0.1,
    }


def _by_matrix(tmp_path, titles):
    (tmp_path / "matrix.csv").write_text(f"client,{','.join(titles)}\nnorth,5,2\n")
    names = {0: "cat", 1: "Dog", 2: "crane", 3: "crane"}
    return assigned(partition="distribution", matrix=tmp_path / "matrix.csv", class_names=names)


@pytest.mark.parametrize("titles", [("Dog", "cat"), ("DOG", "CAT"), ("1", "0")])
def test_a_matrix_names_its_classes(tmp_path, titles):
    assert LABELS[_by_matrix(tmp_path, titles).clients[0]].tolist() == [0] * 2 + [1] * 5


@pytest.mark.parametrize(
    ("titles", "words"),
    [
        (("Dog", "cats"), "cats, which names no classes.*Did you mean cat"),
        (("Dog", "crane"), "crane, which names 2 classes"),
        (("cat", "cat"), "cat twice"),
    ],
)
def test_a_matrix_with_unclear_titles_is_refused(tmp_path, titles, words):
    with pytest.raises(DataError, match=words):
        _by_matrix(tmp_path, titles)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"eligible": np.arange(0)}, "no samples"),
        ({"val": 0.0001}, "less than one"),
        ({"labels": np.arange(50), "val": 0.5}, "one sample of each class"),
        (
            {"test": 0.5, "group_by": "site", "data": {"groups": LABELS * 0}},
            "only 0 can be held out.*There are 1,",
        ),
        ({"clients": 501, "client_test": 0.2}, "each at least 2 with client_test"),
        ({"clients": 10, "client_test": 0.5, "min_size": 60}, "119 with client_test"),
        (
            {"partition": "dirichlet", "clients": 2, "target_skew": 0.9},
            r"ranges from 0\.00\d to 0\.(4\d\d|500)",
        ),
    ],
)
def test_what_cannot_be_met_is_refused(values, words):
    with pytest.raises(DataError, match=words):
        assigned(**values)
