"""The stage scripts and the Makefile's tasks, called in this process in the order of dvc.yaml."""

import dataclasses
import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from shardsmith.checks.diff import pin
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import DIGEST, ClassName, SampleIndex
from shardsmith.repository import tasks
from shardsmith.repository.artifacts import load_index, save_index
from shardsmith.repository.sample import replace_sample
from shardsmith.repository.variants import all_variants
from stages import declared, report, sample, scan, validate
from tests.support.files import files_below, put
from tests.support.repository import ROOT, Repository
from tests.support.scenes import leaky_tree

PIPELINE_FILE = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
FACES = "source: raw/faces, identities: 010, clients: '2', min_images: 8, max_images: 16"
VARIANTS = {
    "face": f"{FACES}, preset: federated, probe_images: 3",
    "cifar": "source: raw/cifar, clients: 2, partition: dirichlet",
    "imagenet": "source: raw/imagenet, classes: raw/classes.txt, train_shards: 2, val_shards: 1",
    "imagefolder": "source: raw/photos, num_classes: 2, size: 8",
    "segmentation": "source: raw/segmentation, size: 8, val: 1e-1",
    "split": "source: raw/photos, num_classes: 3, clients: 3, partition: dirichlet, test: 0.1",
    "sweep": "source: raw/photos, clients: [2, 3]",
}


@pytest.fixture(scope="module")
def raw(tmp_path_factory, sample):
    """The sample, with fewer images."""
    folder = tmp_path_factory.mktemp("raw")
    patterns = ("faces/*", "imagenet/*/*", "cifar/*/*", "segmentation/*/00*")
    for pattern in (*patterns, "photos/train/[b-e]*/*_0?.jpg", "photos/val/[b-e]*/*_0[01].jpg"):
        for path in sample.glob(pattern):
            size = 20 * 3073 if path.suffix == ".bin" else None  # twenty of CIFAR's records
            put(folder / path.relative_to(sample), path.read_bytes()[:size])
    put(folder / "classes.txt", "3\n1\n")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch, raw):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHARDSMITH_WORKERS", "1")
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))  # verify sets it
    shutil.copytree(raw, "raw")
    return Repository(tmp_path)


def scripts_of(pipeline):
    """Those between the scan and validation."""
    names = [
        name for name, each in PIPELINE_FILE.items() if each.get("foreach") == f"${{{pipeline}}}"
    ]
    return [importlib.import_module(f"stages.{name}") for name in names[:-1]]


def build(here, pipeline, variant):
    here.set_params(f"{pipeline}:\n  a: {{{variant}}}\n")
    tasks.declare_inputs()
    declared.main()
    (loaded,) = all_variants()
    for script in (scan, *scripts_of(pipeline), validate):
        script.main(loaded)
    return loaded


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("pipeline", VARIANTS)
def test_the_stages_give_the_bytes_of_the_function_and_clean_removes_all_they_made(here, pipeline):
    variant = build(here, pipeline, VARIANTS[pipeline])
    report.main()
    options = YAML(typ="safe").load(f"{{{VARIANTS[pipeline]}}}")
    function = getattr(importlib.import_module(f"shardsmith.pipelines.{pipeline}"), pipeline)
    function(options.pop("source"), "own", **options)
    assert files_below(variant.out) == files_below(Path("own")) != {}
    assert not list(Path("data/scratch").rglob("*.json"))
    tasks.clean()
    assert list(Path("data").iterdir()) == []


@pytest.mark.parametrize("pipeline", ["split", "sweep"])
def test_the_protocols_pass_from_stage_to_stage(here, pipeline):
    put(Path("raw/bad.txt"), "*_train_00.jpg\n*_val_00.jpg\n")
    variant = (
        "source: raw/photos, num_classes: 2, exclude: raw/bad.txt, pool_splits: true, test: 0.2, "
        "clients: 2, partition: iid, long_tail: 2, deal_test: true, label_noise: 0.2, "
        "rotate: [0, 90], format: array, size: 8"
    )
    out = build(here, pipeline, variant).out
    options = YAML(typ="safe").load(f"{{{variant}}}")
    function = getattr(importlib.import_module(f"shardsmith.pipelines.{pipeline}"), pipeline)
    function(options.pop("source"), "own", **options)
    assert files_below(out) == files_below(Path("own")) != {}


@pytest.mark.parametrize("pipeline", ["split", "sweep"])
def test_near_duplicates_pass_from_stage_to_stage(here, pipeline):
    source, options = leaky_tree(Path("raw/leaky")), {"clients": 2, "partition": "iid"}
    variant = "clients: 2, partition: iid, duplicates: drop, near_duplicates: true"
    out = build(here, pipeline, f"source: {source}, {variant}").out
    function = getattr(importlib.import_module(f"shardsmith.pipelines.{pipeline}"), pipeline)
    function(source, "own", duplicates="drop", near_duplicates=True, **options)
    assert files_below(out) == files_below(Path("own"))
    assert "near duplicate of val/b/mirrored.jpg" in next(out.rglob("partition.json")).read_text()


def test_a_build_warns_of_near_duplicates(here, caplog):
    build(here, "split", f"source: {leaky_tree(Path('raw/leaky'))}")
    assert "val/b/mirrored.jpg ~ train/b/0.jpg" in caplog.text


def test_a_variant_is_compared_with_its_pins(here):
    variant = "source: raw/photos, num_classes: 2, format: webdataset"
    pin(build(here, "split", variant).out, "pins.json")
    pinned = Path("pins.json").read_text()
    gone = min(path for path in Path("raw/photos/train").rglob("*.jpg") if path.name in pinned)
    gone.unlink()
    build(here, "split", f"{variant}, extend: pins.json, expect: {{max_moved: 0, max_change: 0}}")
    with pytest.raises(
        DataError, match=r"expectation.*\n  - data/shards/split/a: max_change 0: [^\n]*$"
    ):
        report.main()
    assert gone.name in Path("data/ci/summary.md").read_text()


def test_a_verdict_that_is_handed_over_equals_one_made_afresh(here):
    variant = build(here, "face", VARIANTS["face"])
    handed_over = files_below(Path("data/work/validated"))
    assert json.loads(handed_over["face/a/validation.json"])["deep"]
    validate.main(variant)
    assert files_below(Path("data/work/validated")) == handed_over


def test_shards_that_change_after_they_were_written_are_validated_again(here):
    variant = build(here, "face", FACES)
    scripts_of("face")[-1].main(variant)
    flip(variant.datasets[0] / "client_0000/train.rec", 100)
    with pytest.raises(DataError, match=r"(?s)is not sound.*client_0000/train\.rec"):
        validate.main(variant)


def test_a_dataset_that_fails_validation_never_replaces_the_last_good_one(here):
    variant = build(here, "face", FACES)
    good = files_below(variant.out)
    # `face` copies payloads unseen, so only validation finds that these no longer decode.
    rec = Path("raw/faces/train.rec")
    rec.write_bytes(rec.read_bytes().replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc0\x00\x11\x07"))
    with pytest.raises(
        DataError, match=r"(?s)not published.*data/shards/face/a/split_pretrain_12/"
    ):
        build(here, "face", FACES.replace("010", "12"))
    with pytest.raises(DataError, match="not published"):
        build(here, "face", FACES)
    assert files_below(variant.out) == good


def test_a_dataset_whose_folder_was_named_for_earlier_parameters_goes(here):
    build(here, "face", VARIANTS["face"])
    variant = build(here, "face", FACES)
    assert [path.name for path in variant.out.iterdir()] == ["split_pretrain_10"]


def test_one_dataset_and_a_folder_of_them_replace_each_other(here, capsys):
    variant = build(here, "sweep", VARIANTS["sweep"])
    one = files_below(variant.out)
    several = build(here, "sweep", VARIANTS["sweep"] + ", format: tfrecord")
    assert sorted(variant.out.iterdir()) == sorted(several.datasets)
    build(here, "sweep", VARIANTS["sweep"])
    assert files_below(variant.out) == one
    assert files_below(Path("data/scratch")) == {}
    assert "scratch" not in capsys.readouterr().out


@pytest.mark.parametrize("name", ["notes.txt", ".notes", "mine/a.txt", "split_pretrain_10/a.txt"])
def test_a_file_of_the_users_among_the_shards_stops_the_stage_and_outlives_clean(here, name):
    variant = build(here, "face", FACES)
    put(variant.out / name, "mine")
    before = files_below(variant.out)
    with pytest.raises(UsageError, match="shardsmith did not write"):
        build(here, "face", FACES.replace("010", "12"))
    tasks.clean()
    assert files_below(variant.out) == before


def test_clean_leaves_whatever_else_lies_in_the_folders_of_the_build(here):
    build(here, "imagefolder", VARIANTS["imagefolder"])
    replace_sample(shutil.copytree("raw/photos", Path("draft/photos")).parent)
    folders = ("sample/photos", "work", "work/imagefolder/a", "scratch/imagefolder/a", "ci", "raw")
    mine = {f"{folder}/mine.json" for folder in (*folders, "shards", "shards/split/mine")}
    for name in mine:
        put(Path("data", name), "mine")
    with pytest.raises(UsageError, match=r"data/sample: .*photos/mine\.json"):
        sample.main()
    tasks.clean()
    assert set(files_below(Path("data"))) == mine


def change_a_parameter(here):
    here.replace("params.yaml", "min_images: 8", "min_images: 9")
    return r"params\.yaml, face\.a", "parameters.json"


def change_the_source(here):
    flip(here / "raw/faces/train.rec", 5000)
    return "raw/faces", "fingerprint.json"


@pytest.mark.parametrize(
    ("change", "script"),
    [
        (change_a_parameter, "select_ids"),
        (change_a_parameter, "client_split"),
        (change_the_source, "label_index"),
        (change_the_source, "client_split"),
    ],
)
def test_a_stage_refuses_what_changed_since_the_scan_and_has_it_run_again(here, change, script):
    variant = build(here, "face", FACES)
    what, record = change(here)
    with pytest.raises(DataError, match=f"{what}: has changed since it was scanned"):
        importlib.import_module(f"stages.{script}").main(all_variants()[0])
    assert not (variant.work / record).exists()


@pytest.mark.parametrize(
    ("pipeline", "old", "new", "changed"),
    [
        ("face", "clients: '2'", "clients: 5", {"parameters"}),
        ("face", "min_images: 8", "min_images: 9", {"parameters", "selection"}),
        ("imagenet", "raw/classes.txt", "[1, 2]", {"parameters", "selection"}),
        ("split", "test: 0.1", "test: 0.1, format: tfrecord", {"parameters"}),
        ("split", "clients: 3", "clients: 4", {"parameters", "selection"}),
        ("split", "raw/photos", "raw/cifar", {"fingerprint"}),
    ],
)
def test_a_parameter_changes_only_the_files_of_the_stages_that_read_it(
    here, pipeline, old, new, changed
):
    def scanned(text):
        here.set_params(f"{pipeline}:\n  a: {{{text}}}\n")
        tasks.declare_inputs()
        scan.main(variant := all_variants()[0])
        return set(files_below(variant.work).items())

    difference = scanned(VARIANTS[pipeline]) ^ scanned(VARIANTS[pipeline].replace(old, new))
    assert {name.removesuffix(".json") for name, _ in difference} == changed


def test_verify_passes_until_a_byte_changes(here, capsys):
    variant = build(here, "face", FACES)
    tasks.verify()
    assert "none different" in capsys.readouterr().out
    flip(variant.datasets[0] / "client_0000/train.rec", 100)
    with pytest.raises(DataError, match=r"(?s)versions\.yaml.*client_0000/train\.rec: differs"):
        tasks.verify()


def test_the_summary_points_out_a_removed_variant_and_data_that_nothing_tracks(here, capsys):
    here.git("init", "--quiet")
    build(here, "face", FACES)
    Path("data/shards/split/old").mkdir(parents=True)
    tasks.summary()
    output = capsys.readouterr().out.partition("No longer in params.yaml")[2]
    assert (output.count("data/shards/"), "data/shards/split/old" in output) == (1, True)
    assert "Neither git nor DVC tracks raw/faces" in output


def test_a_saved_index_has_every_field(tmp_path):
    fields = {
        "path": Path("source"),
        "labels": np.array([5, 7, 5]),
        "splits": {"train": range(2), "val": range(2, 3)},
        "classes": {5: ClassName("n01", "tench", "n01")},
        "columns": {"site": ["é", "b", ""]},
        "digests": np.frombuffer(bytes(range(48)), DIGEST),
        "names": ["a.jpg", "b\udcff.jpg", "c.jpg"],
        "v1_rows": np.array([1, -1, 0]),
        "bad_rows": [1],
        "order_digest": "0123",
        "near_groups": np.array([0, 1, 0]),
    }
    assert set(fields) == {each.name for each in dataclasses.fields(SampleIndex)}
    save_index(tmp_path, SampleIndex(**fields), with_names=True)
    loaded = load_index(tmp_path, Path("source"))
    for name, value in fields.items():
        found = getattr(loaded, name)
        assert np.array_equal(found, value) if isinstance(value, np.ndarray) else found == value
