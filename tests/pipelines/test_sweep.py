import csv
import statistics

import pytest

from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import sweep
from tests.support.files import files_below, json_of
from tests.support.trees import tree


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return tree(tmp_path_factory.mktemp("tree"))


def test_each_combination_is_what_split_gives(source, tmp_path):
    shared = {"val": 0.2, "holdout_seed": 3, "num_classes": 2, "client_test": 0.25, "workers": 1}
    sweep(source, tmp_path / "out", alpha="0.1,1", seed="0,1", clients="2,3", **shared)
    table = list(csv.DictReader((tmp_path / "out/sweep.csv").read_text().splitlines()))
    assert [row["name"] for row in table] == [
        f"dirichlet_alpha{a}_clients{c}_seed{s}" for a in (0.1, 1) for c in (2, 3) for s in (0, 1)
    ]
    for row in table:
        own = {name: row[name] for name in ("alpha", "seed", "clients")}
        split(source, tmp_path / "one", format="indices", partition="dirichlet", **own, **shared)
        path = tmp_path / "out" / row["name"] / "partition.json"
        assert path.read_bytes() == (tmp_path / "one/partition.json").read_bytes()
        partition = json_of(path)
        sizes = [len(each) for each in partition["clients"]]
        figures = [min(sizes), statistics.median(sizes), max(sizes)]
        assert [float(row[f"{name}_size"]) for name in ("min", "median", "max")] == figures
        assert (float(row["skew"]), int(row["moved"])) == (partition["skew"], partition["moved"])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"partition": "shard", "clients": 2}, "shard_clients2_seed0"),
        ({"partition": "natural", "by": "label"}, "natural_seed0"),
        ({"target_skew": 0.4, "clients": 3}, "dirichlet_clients3_seed0"),
    ],
)
def test_a_name_holds_only_what_applies(source, tmp_path, options, name):
    sweep(source, tmp_path / "out", workers=1, **options)
    assert [path.parent.name for path in tmp_path.glob("out/*/partition.json")] == [name]


def test_each_scheme_takes_its_own_lists(source, tmp_path):
    lists = {"alpha": "0.1,1", "classes_per_client": "2,3", "sizes": "linear,lognormal:0.5"}
    sweep(source, tmp_path / "out", partition="iid,pathological,dirichlet", clients=2, **lists)
    table = csv.DictReader((tmp_path / "out/sweep.csv").read_text().splitlines())
    assert [row["name"].removesuffix("_clients2_seed0") for row in table] == [
        *("iid_sizeslinear", "iid_sizeslognormal0.5"),
        *("pathological_classes-per-client2", "pathological_classes-per-client3"),
        *("dirichlet_alpha0.1", "dirichlet_alpha1"),
    ]


def test_with_a_format_each_fold_is_the_dataset_that_split_writes(source, tmp_path):
    shared = {"partition": "iid", "clients": 2, "folds": 3, "format": "webdataset", "workers": 1}
    sweep(source, tmp_path / "out", **shared)
    for fold in range(3):
        split(source, tmp_path / "one", fold=fold, **shared)
        swept = tmp_path / f"out/iid_clients2_fold{fold}_seed0"
        assert files_below(swept) == files_below(tmp_path / "one")
    found = validate(tmp_path / "out", source=source, workers=1)
    assert (len(found.datasets), found.errors) == (4, [])


def test_workers_and_the_place_change_no_byte(source, tmp_path):
    sweep(source, tmp_path / "one", clients=[2, 3], workers=1)
    sweep(tree(tmp_path / "copy"), tmp_path / "four", clients=[2, 3], workers=4)
    assert files_below(tmp_path / "one") == files_below(tmp_path / "four")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, UsageError, "clients is missing"),
        ({"clients": "2,2"}, UsageError, "must list different values"),
        ({"clients": 2, "partition": "iid", "alpha": "1,2"}, UsageError, "does not use alpha"),
        ({"clients": 2, "from_partition": "p.json"}, UsageError, "nothing to sweep"),
        ({"clients": 2, "partition": "iid,shard", "alpha": 1}, UsageError, "does not use alpha"),
        ({"clients": 2, "size": 8}, UsageError, "size is for shards, but format is missing"),
        ({"clients": range(1, 102), "seed": range(100)}, UsageError, "10,100 combinations"),
        ({"clients": "2,30"}, DataError, "clients30_seed0: .*24"),
        ({"clients": "2,30", "dry_run": True}, DataError, "clients30_seed0: .*24"),
    ],
)
def test_refusals(source, tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        sweep(source, tmp_path / "out", workers=1, **options)
    assert not (tmp_path / "out").exists()
