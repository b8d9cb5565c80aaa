import csv
import statistics

import pytest

from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.params import REQUIRED, options_of
from shardsmith.pipelines.split import split
from shardsmith.pipelines.sweep import SweepParams, sweep
from shardsmith.policy.partitioners import PARTITIONERS
from shardsmith.readers import open_dataset
from shardsmith.report.panels import sweep_panels, titles_of
from tests.support.files import files_below, json_of, put
from tests.support.trees import LABELS, name_of, tree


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


# Two values of each parameter of a scheme. A new parameter needs a line here.
TWO_VALUES = {
    "sizes": ["linear", "square"],
    "alpha": [0.1, 5],
    "target_skew": [0.34, 0.41],
    "balance": [False, True],
    "classes_per_client": [2, 3],
    "shards_per_client": [1, 3],
    "matrix": ["even.csv", "uneven.csv"],
    "by": ["site", "age"],
    "strictness": [0.2, 1],
}
ODD_COLUMNS = ["Site, city", 'w/h_"px"', "w h px", "%"]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """A working folder with two matrices and the samples' columns."""
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "even.csv", "2,2,2\n" * 3)
    put(tmp_path / "uneven.csv", "4,0,1\n1,4,0\n0,1,4\n")
    with (tmp_path / "columns.csv").open("w", newline="") as file:
        rows = [[name_of(n), n % 3, n * 7 % 24, n % 2, n % 4, n % 5, n % 6] for n in LABELS]
        csv.writer(file).writerows([["path", "site", "age", *ODD_COLUMNS], *rows])
    return {"metadata": "columns.csv", "workers": 1}


def names_in(out):
    return [row["name"] for row in csv.DictReader((out / "sweep.csv").read_text().splitlines())]


def flags_of(options):
    for name, value in options.items():
        yield f"--{name.replace('_', '-')}"
        yield ",".join(map(str, value)) if isinstance(value, list) else str(value)


@pytest.mark.parametrize(
    ("scheme", "name"),
    [(scheme, each.name) for scheme, kind in PARTITIONERS.items() for each in options_of(kind)],
)
def test_every_parameter_of_every_scheme_takes_a_list(source, tmp_path, tables, scheme, name):
    needed = [each.name for each in options_of(PARTITIONERS[scheme]) if each.default is REQUIRED]
    shared = {"partition": scheme, "clients": 3, **{n: TWO_VALUES[n][0] for n in needed}, **tables}
    options = shared | {name: TWO_VALUES[name]}
    sweep(source, "out", **options)
    written = []
    for folder, value in zip(names_in(tmp_path / "out"), TWO_VALUES[name], strict=True):
        split(source, "one", format="indices", **shared | {name: value})
        written.append((tmp_path / "out" / folder / "partition.json").read_bytes())
        assert written[-1] == (tmp_path / "one/partition.json").read_bytes()
    assert written[0] != written[1]
    assert main(["sweep", str(source), "typed", *flags_of(options)]) == 0
    assert files_below(tmp_path / "typed") == files_below(tmp_path / "out")
    assert validate("out", source=source, workers=1).errors == []


@pytest.mark.parametrize(
    ("options", "words", "titles"),
    [
        (
            {"balance": "false,true", "clients": 2},
            [f"dirichlet_alpha0.5_balance-{each}_clients2" for each in ("false", "true")],
            ["no balance", "with balance"],
        ),
        (
            {"partition": "distribution", "matrix": "even.csv,uneven.csv"},
            ["distribution_matrix-even", "distribution_matrix-uneven"],
            ["matrix even", "matrix uneven"],
        ),
        (
            {"partition": "iid,natural", "by": '"Site, city",site', "clients": 2},
            ["iid_clients2", "natural_by-Site-city_clients2", "natural_by-site_clients2"],
            ["IID", "Natural, by Site, city", "Natural, by site"],
        ),
        (
            {"partition": "natural", "by": ODD_COLUMNS[1:], "clients": 2},
            [f"natural_by{each}_clients2" for each in ("1-w-h-px", "2-w-h-px", "3")],
            [f"by {each}" for each in ODD_COLUMNS[1:]],
        ),
        (
            {"partition": "iid", "sizes": [[4, 8], "linear"], "clients": 2},
            ["iid_sizes4-8_clients2", "iid_sizeslinear_clients2"],
            ["sizes 4,8", "sizes linear"],
        ),
        (
            {"partition": "iid", "label_noise": "0,0.5", "noisy_clients": 0.5, "clients": 2},
            ["iid_label-noise0_clients2", "iid_label-noise0.5_clients2"],
            ["label noise 0", "label noise 0.5"],
        ),
    ],
)
def test_folders_and_figures_say_what_differs(source, tmp_path, tables, options, words, titles):
    sweep(source, "out", **options, **tables)
    assert names_in(tmp_path / "out") == [f"{each}_seed0" for each in words]
    assert titles_of(list(sweep_panels(tmp_path / "out", names_in(tmp_path / "out")))) == titles


def test_a_comma_does_not_part_the_name_of_a_column_or_a_file(source, tmp_path, tables):
    sweep(source, "column", partition="natural", by="Site, city", **tables)
    assert json_of(tmp_path / "column/natural_seed0/partition.json")["client_values"] == [
        ["0"],
        ["1"],
    ]
    put(tmp_path / "a,b.csv", "1,1,1\n2,2,2\n")
    sweep(source, "file", partition="distribution", matrix="a,b.csv", workers=1)
    assert names_in(tmp_path / "file") == ["distribution_seed0"]


def test_balance_alone_is_a_switch_even_before_a_path(source, tmp_path):
    sweep(source, tmp_path / "one", clients=2, balance=True, workers=1)
    assert main(["sweep", "--balance", str(source), str(tmp_path / "two"), "--clients=2"]) == 0
    assert files_below(tmp_path / "two") == files_below(tmp_path / "one")
    assert json_of(tmp_path / "two/manifest.json")["parameters"]["balance"] is True


def test_every_matrix_is_an_input_and_is_recorded(source, tmp_path, tables):
    values = {"source": source, "partition": "distribution", "matrix": TWO_VALUES["matrix"]}
    params = SweepParams.parse(values)
    assert {path.name for path in params.paths()} == {source.name, "even.csv", "uneven.csv"}
    before = params.recorded()
    put(tmp_path / "uneven.csv", "1,1,1\n")
    assert params.recorded() != before


def test_with_a_format_each_fold_is_the_dataset_that_split_writes(source, tmp_path):
    shared = {"partition": "iid", "clients": 2, "folds": 3, "format": "webdataset", "workers": 1}
    sweep(source, tmp_path / "out", **shared)
    for fold in range(3):
        split(source, tmp_path / "one", fold=fold, **shared)
        swept = tmp_path / f"out/iid_clients2_fold{fold}_seed0"
        assert files_below(swept) == files_below(tmp_path / "one")
    found = validate(tmp_path / "out", source=source, workers=1)
    assert (len(found.datasets), found.errors) == (4, [])


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_summary_counts_the_partitions(source, tmp_path, dry_run):
    summary = sweep(source, tmp_path / "out", clients="2,3", seed="0,1", dry_run=dry_run, workers=1)
    assert "out: 4 partitions, " in str(summary)


def test_workers_and_the_place_change_no_byte(source, tmp_path):
    sweep(source, tmp_path / "one", clients=[2, 3], workers=1)
    sweep(tree(tmp_path / "copy"), tmp_path / "four", clients=[2, 3], workers=4)
    assert files_below(tmp_path / "one") == files_below(tmp_path / "four")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, UsageError, "clients is missing, which partition dirichlet needs"),
        ({"clients": "2,2"}, UsageError, "must list different values"),
        ({"clients": 2, "partition": "iid", "alpha": "1,2"}, UsageError, "does not use alpha"),
        ({"clients": 2, "from_partition": "p.json"}, UsageError, "nothing to sweep"),
        ({"clients": 2, "partition": "iid,shard", "alpha": 1}, UsageError, "does not use alpha"),
        ({"clients": 2, "size": 8}, UsageError, "size is for shards, but format is missing"),
        ({"clients": range(1, 102), "seed": range(100)}, UsageError, "10,100 combinations"),
        (
            {"clients": range(1, 101), "partition": "iid,dirichlet", "alpha": range(1, 101)},
            UsageError,
            "10,100 combinations",
        ),
        ({"clients": "2,30"}, DataError, "clients30_seed0: .*24"),
        ({"clients": "2,30", "dry_run": True}, DataError, "clients30_seed0: .*24"),
    ],
)
def test_refusals(source, tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        sweep(source, tmp_path / "out", workers=1, **options)
    assert not (tmp_path / "out").exists()


def test_a_combination_taken_for_a_dataset_or_a_file_says_what_it_is(source, tmp_path):
    sweep(source, tmp_path / "out", clients=2, workers=1)
    folder = tmp_path / "out/dirichlet_alpha0.5_clients2_seed0"
    with pytest.raises(DataError, match="seed0: holds indices, but no images"):
        open_dataset(folder, client=0)
    with pytest.raises(DataError, match="seed0: is a folder, but a file is needed"):
        split(source, tmp_path / "chosen", from_partition=folder, workers=1)
