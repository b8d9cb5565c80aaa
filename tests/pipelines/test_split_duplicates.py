"""`--duplicates drop` and `--near-duplicates`."""

import json

import pytest
from PIL import Image

from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from tests.support.files import put
from tests.support.scenes import EDITS, jpeg, leaky_tree, scene
from tests.support.validation import checked

HERE = {"workers": 1, "quiet": True}


@pytest.fixture
def tree(tmp_path):
    return leaky_tree(tmp_path / "tree")


def dropped_by(source, out, **options):
    split(source, out, duplicates="drop", **options, **HERE)
    listed = json.loads((out / "manifest.json").read_text())["dropped"]
    return {each["item"]: each["reason"] for each in listed}


def test_drop_takes_copies_leaks_and_conflicts_out_of_training_only(tree, tmp_path):
    assert dropped_by(tree, tmp_path / "out", clients=2) == {
        "train/a/0.jpg": "is a copy of val/a/leak.jpg",
        "train/a/twin.jpg": "is a copy of train/a/1.jpg",
        "train/a/3.jpg": "has a duplicate with another label",
        "train/b/mislabelled.jpg": "has a duplicate with another label",
    }
    (result,) = checked(tmp_path / "out", source=tree, strict=True).datasets
    assert (result.records, result.findings) == ({"train": 11, "val": 3}, [])


def test_near_duplicates_widens_what_is_dropped(tree, tmp_path):
    dropped = dropped_by(tree, tmp_path / "out", near_duplicates=True)
    assert dropped["train/b/0.jpg"] == "is a near duplicate of val/b/mirrored.jpg"
    assert len(dropped.keys() & {"train/a/2.jpg", "train/a/smaller.jpg"}) == 1
    (result,) = checked(tmp_path / "out", deep=True, source=tree, strict=True).datasets
    assert (result.records, result.findings) == ({"train": 9, "val": 3}, [])


def test_an_excluded_sample_is_nobodys_duplicate(tree, tmp_path):
    listed = put(tmp_path / "exclude.txt", "train/b/mislabelled.jpg\ntrain/a/1.jpg\n")
    dropped = dropped_by(tree, tmp_path / "out", exclude=listed)
    assert set(dropped) == {"train/b/mislabelled.jpg", "train/a/1.jpg", "train/a/0.jpg"}


def test_a_class_that_is_all_conflicts_is_an_error(tree, tmp_path):
    put(tree / "train/c/only.jpg", (tree / "train/a/5.jpg").read_bytes())
    with pytest.raises(DataError, match="no training sample of class c"):
        dropped_by(tree, tmp_path / "out")


@pytest.mark.parametrize(
    "holdout",
    [{"val": 0.25, "test": 0.25}, {"folds": 3, "fold": 1}, {"clients": 2, "client_test": 0.3}],
)
def test_near_duplicates_stay_on_one_side_of_a_holdout(tmp_path, holdout):
    for number in range(16):
        folder = tmp_path / "tree" / "ab"[number % 2]
        put(folder / f"{number}.jpg", jpeg(scene(number)))
        put(folder / f"{number} again.jpg", list(EDITS.values())[number % 6](scene(number)))
    across = []
    for near in (False, True):
        split(tmp_path / "tree", tmp_path / "out", near_duplicates=near, **holdout, **HERE)
        (result,) = checked(tmp_path / "out", deep=True, source=tmp_path / "tree").datasets
        assert (result.errors, sum(result.records.values())) == ([], 32)
        across.append(result.near_duplicates)
    assert across[0] > 0 == across[1]


def test_near_duplicates_alone_is_refused(tree, tmp_path):
    with pytest.raises(UsageError, match="nothing is held out or dropped"):
        split(tree, tmp_path / "out", near_duplicates=True, **HERE)


def test_segmentation_drops_and_groups_by_the_image(tmp_path):
    root = tmp_path / "pairs"
    (root / "masks").mkdir(parents=True)
    for number in range(24):
        put(root / f"images/{number}.jpg", jpeg(scene(number // 2), 60 + number))
        Image.new("L", (160, 120), 1 + number % 2).save(root / f"masks/{number}.png")
    for duplicates, records in (("keep", 24), ("drop", 12)):
        options = {"val": 0.25, "size": 64, "duplicates": duplicates, "near_duplicates": True}
        segmentation(root, tmp_path / "out", **options, **HERE)
        (result,) = checked(tmp_path / "out", deep=True, source=root, strict=True).datasets
        assert (result.findings, result.near_duplicates) == ([], 0)
        assert result.records == {"train": records * 3 // 4, "val": records // 4}
