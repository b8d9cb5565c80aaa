"""What `split` writes by default is right for those who stream it, or get only a part of it."""

import csv
import shutil

import pytest

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from shardsmith.report.plot import plot
from tests.support import trees
from tests.support.files import json_of
from tests.support.validation import checked

BY_CLASS = {"clients": 3, "partition": "by-class", "workers": 1}


@pytest.fixture
def tree(tmp_path):
    return trees.tree(tmp_path / "tree")


def greys(path, **which):
    return [int(image.max()) for image, _ in open_dataset(path, **which)]


@pytest.mark.parametrize("kind", ["tfrecord", "webdataset", "recordio", "array"])
def test_streamed_formats_are_mixed_unless_no_shuffle(tree, tmp_path, kind):
    for name, flags in (("mixed", []), ("kept", ["--no-shuffle"])):
        command = ["split", str(tree), str(tmp_path / name), f"--format={kind}", "--workers=1"]
        assert main([*command, *flags]) == 0
    assert greys(tmp_path / "kept") == sorted(order := greys(tmp_path / "mixed")) == [*range(24)]
    assert len({grey // 8 for grey in order[:8]}) == (
        3 if kind in ("tfrecord", "webdataset") else 1
    )


@pytest.mark.parametrize("source", [trees.tree, trees.recordio])
@pytest.mark.parametrize("kind", ["tfrecord", "webdataset", "recordio", "array", "folder"])
def test_a_client_with_one_class_knows_all_classes_and_nothing_of_others(tmp_path, source, kind):
    split(source(tmp_path / "in"), out := tmp_path / "out", format=kind, **BY_CLASS)
    for client in range(3):
        alone = shutil.copytree(out / f"client_{client:04d}", tmp_path / f"share{client}")
        dataset = open_dataset(alone)
        assert (dataset.nclass, len(set(dataset.labels)), len(dataset)) == (3, 1, 8)
        assert dataset.class_names == open_dataset(out).class_names
        (result,) = checked(alone, deep=True, strict=True).datasets
        assert (result.findings, result.records) == ([], {"train": 8})
        described = json_of(alone / "client.json")
        assert [each["counts"] for each in described["label_counts"]] == [[8]]
        assert "client_0" not in str(described)
        assert "clients" not in described["parameters"]


@pytest.mark.parametrize(
    ("kind", "last"), [("webdataset", "train-000001.tar"), ("folder", "train/*/*.png")]
)
def test_a_client_alone_misses_its_last_file(tree, tmp_path, kind, last):
    cut = {"max_per_file": 4} if kind == "webdataset" else {}
    split(tree, tmp_path / "out", format=kind, **cut, **BY_CLASS)
    alone = shutil.copytree(tmp_path / "out" / "client_0001", tmp_path / "share")
    (lost := max(alone.glob(last))).unlink()
    with pytest.raises(DataError, match=lost.name):
        open_dataset(alone)
    assert [each.file for each in checked(alone).errors] == [str(lost.relative_to(alone))]


def test_a_client_alone_is_plotted_with_the_names_of_its_classes(tree, tmp_path):
    split(tree, tmp_path / "out", format="recordio", **BY_CLASS)
    alone = shutil.copytree(tmp_path / "out" / "client_0001", tmp_path / "share")
    plot(alone, counts := tmp_path / "counts.csv")
    (row,) = csv.DictReader(counts.read_text().splitlines())
    assert (row["class"], row["count"]) == (trees.CLASSES[greys(alone)[0] // 8], "8")


def test_a_client_alone_may_lack_classes_of_masks(tmp_path):
    trees.pairs(tmp_path / "in")  # each mask is of another class
    segmentation(tmp_path / "in", tmp_path / "out", clients=2, size=8, workers=1)
    alone = shutil.copytree(tmp_path / "out" / "client_0001", tmp_path / "share")
    assert checked(alone, deep=True, strict=True).datasets[0].findings == []


@pytest.mark.parametrize("content", [b"", bytes(300)])
def test_a_ruined_client_file_is_not_passed_over(tree, tmp_path, content):
    split(tree, tmp_path / "out", format="recordio", **BY_CLASS)
    alone = shutil.copytree(tmp_path / "out" / "client_0001", tmp_path / "client_0001")
    (alone / "client.json").write_bytes(content)
    assert [(each.check, each.file) for each in checked(alone).errors] == [
        ("manifest", "client.json")
    ]
    with pytest.raises(DataError, match=r"client\.json"):
        open_dataset(alone)


@pytest.mark.parametrize("name", ["manifest.json", "client_0001/client.json"])
def test_a_split_of_no_known_name_is_a_damaged_manifest(tree, tmp_path, name):
    split(tree, out := tmp_path / "out", format="recordio", **BY_CLASS)
    file = out / name
    file.write_text(file.read_text().replace('"split": "train"', '"split": "trail"'))
    (error, *_) = checked(file.parent).errors
    assert (error.file, "unknown split 'trail'" in error.message) == (file.name, True)


def test_each_tree_of_folders_lists_its_global_labels(tree, tmp_path):
    split(tree, out := tmp_path / "out", format="folder", val=0.25, **BY_CLASS)
    for folder in (out / "val", *out.glob("client_*/train")):
        with (folder / "metadata.csv").open(newline="") as file:
            labels = {row["file_name"]: int(row["label"]) for row in csv.DictReader(file)}
        images = [path.relative_to(folder) for path in folder.glob("*/*.png")]
        assert labels == {str(path): int(path.stem) // 8 for path in images} != {}


def test_a_tree_with_its_table_is_still_a_source(tree, tmp_path):
    split(tree, tmp_path / "out", format="folder", clients=2, workers=1)
    split(tmp_path / "out" / "client_0000", tmp_path / "again", format="array", workers=1)
    again = open_dataset(tmp_path / "again")
    assert sorted(greys(tmp_path / "again")) == sorted(greys(tmp_path / "out", client=0))
    assert all(label == image.max() // 8 for image, label in again)
