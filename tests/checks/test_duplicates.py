"""The command, the findings of `validate`, and the report's pairs."""

import base64
import csv
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.duplicates import duplicates
from shardsmith.checks.findings import Validation
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.split import split
from shardsmith.report.page import report
from tests.support.files import put
from tests.support.scenes import EDITS, jpeg, leaky_tree, scene
from tests.support.validation import checked, findings

IDENTICAL = [
    ("train/a/0.jpg", "val/a/leak.jpg", "train", "val", "a", "a"),
    ("train/a/1.jpg", "train/a/twin.jpg", "train", "train", "a", "a"),
    ("train/a/3.jpg", "train/b/mislabelled.jpg", "train", "train", "a", "b"),
]
NEAR = [
    ("train/a/2.jpg", "train/a/smaller.jpg", "train", "train", "a", "a"),
    ("train/b/0.jpg", "val/b/mirrored.jpg", "train", "val", "b", "b"),
]
HERE = {"workers": 1, "quiet": True}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return leaky_tree(tmp_path_factory.mktemp("leaky"))


def names(pairs):
    return {frozenset((each.first, each.second)) for each in pairs}


def test_the_command_lists_every_pair_best_first(tree, tmp_path, capsys):
    out = tmp_path / "pairs.csv"
    assert main(["duplicates", str(tree), "--out", str(out), "--workers=2"]) == 0
    assert "5 pairs: 3 identical, 2 near; 2 across splits, 1 with two" in capsys.readouterr().out
    header, *rows = csv.reader(out.read_text().splitlines())
    assert ",".join(header) == (
        "first,second,first_split,second_split,first_label,second_label,similarity"
    )
    assert [tuple(row) for row in rows[:3]] == [(*pair, "1.000") for pair in IDENTICAL]
    assert sorted(tuple(row[:6]) for row in rows[3:]) == NEAR
    assert 1 > float(rows[3][6]) >= float(rows[4][6]) > 0.9
    assert main(["duplicates", str(tree), "--workers=1"]) == 0
    assert capsys.readouterr().out.encode() == out.read_bytes()


@pytest.mark.parametrize("kind", ["recordio", "tfrecord", "webdataset", "folder", "array"])
def test_a_dataset_names_its_samples_as_the_source_does(tree, tmp_path, kind):
    size = {"size": 32} if kind == "array" else {}
    split(tree, tmp_path / "out", format=kind, clients=2, **size, **HERE)
    listed = duplicates(tmp_path / "out", **HERE)
    assert names(listed) == {frozenset(pair[:2]) for pair in IDENTICAL + NEAR}
    assert all(each.first_label == each.first.split("/")[1] for each in listed)
    validation = checked(tmp_path / "out", deep=True)
    (result,) = validation.datasets
    assert (result.duplicates, result.near_duplicates, result.label_conflicts) == (1, 1, 1)
    assert validation.ok
    leak, conflict, near = (each.message for each in result.warnings)
    assert leak.endswith("1 record of 3 with train, by content: val/a/leak.jpg = train/a/0.jpg.")
    assert "train/b/mislabelled.jpg (b)" in conflict
    assert "train/a/3.jpg (a)" in conflict
    assert near.endswith("near duplicate in train: val/b/mirrored.jpg ~ train/b/0.jpg.")
    assert Validation.from_json(validation.to_json()) == validation


def test_only_deep_seeks_near_duplicates(tree, capsys):
    assert main(["validate", str(tree), "--workers=1"]) == 0
    assert re.findall(r"\[(\w+)\]", capsys.readouterr().out) == ["duplicates", "label_conflicts"]
    assert checked(tree).datasets[0].near_duplicates is None
    assert main(["validate", str(tree), "--workers=1", "--deep", "--strict"]) == 1
    assert "error [near_duplicates]" in capsys.readouterr().out
    assert main(["validate", str(tree), "--deep", "--quick"]) == 2


def test_labels_conflict_without_a_second_split(tree):
    validation = checked(tree / "train", deep=True)
    assert [each.check for each in validation.warnings] == ["label_conflicts"]
    assert (validation.datasets[0].duplicates, validation.datasets[0].near_duplicates) == (0, 0)


def test_test_samples_that_are_dealt_to_clients_count_once(tree, tmp_path):
    source = shutil.copytree(tree, tmp_path / "source")
    (source / "val").rename(source / "test")
    split(source, tmp_path / "out", clients=2, deal_test=True, **HERE)
    validation = checked(tmp_path / "out", deep=True)
    assert (validation.datasets[0].duplicates, validation.datasets[0].near_duplicates) == (1, 1)
    assert "1 record of 3" in findings(validation, "duplicates")[0].message
    assert len(duplicates(tmp_path / "out", **HERE)) == 5


def test_sources_without_shards_are_compared_too(tmp_path):
    images = [jpeg(scene(0)), EDITS["re-saved"](scene(0)), jpeg(scene(1))]
    for number, content in enumerate(images):
        put(tmp_path / f"pairs/images/{number}.jpg", content)
        (tmp_path / "pairs/masks").mkdir(exist_ok=True)
        Image.new("L", (160, 120), 1).save(tmp_path / f"pairs/masks/{number}.png")
    (pair,) = duplicates(tmp_path / "pairs", **HERE)
    assert (pair.first[-5:], pair.second[-5:], pair.first_label) == ("0.jpg", "1.jpg", "")
    flags = ["--size=64", "--val=0", "--workers=1"]
    assert main(["segmentation", str(tmp_path / "pairs"), str(tmp_path / "out"), *flags]) == 0
    assert len(duplicates(tmp_path / "out", **HERE)) == 1

    small = [np.asarray(scene(n).resize((32, 32))).transpose(2, 0, 1) for n in (0, 1)]
    put(tmp_path / "cifar-100-binary/train.bin", b"".join(b"\0\7" + e.tobytes() for e in small))
    put(tmp_path / "cifar-100-binary/test.bin", b"\0\7" + small[1][..., ::-1].tobytes())
    (pair,) = duplicates(tmp_path / "cifar-100-binary", **HERE)
    assert (pair.first, pair.second) == ("train.bin, record 1", "test.bin, record 0")


def test_names_stay_text(tmp_path):
    for name in ('=cmd/a,"b".jpg', "@x/<b>.jpg"):
        put(tmp_path / "tree" / name, jpeg(scene(0)))
    duplicates(tmp_path / "tree", tmp_path / "pairs.csv", **HERE)
    _, row = csv.reader((tmp_path / "pairs.csv").read_text().splitlines())
    assert row == ['\'=cmd/a,"b".jpg', "'@x/<b>.jpg", "train", "train", "'=cmd", "'@x", "1.000"]
    report(tmp_path / "tree", tmp_path / "page.html", **HERE)
    assert "<code>@x/&lt;b&gt;.jpg</code>" in (tmp_path / "page.html").read_text()


def test_what_does_not_decode_is_compared_by_its_bytes_alone(tmp_path):
    for name, content in {"1": b"junk", "2": b"junk", "3": b"more junk", "4": b"other"}.items():
        put(tmp_path / f"a/{name}.jpg", b"\xff\xd8\xff" + content + b"\xff\xd9")
    assert names(duplicates(tmp_path, **HERE)) == {frozenset(("a/1.jpg", "a/2.jpg"))}


def test_min_similarity_1_lists_identical_files_only(tree):
    assert len(duplicates(tree, min_similarity=1, **HERE)) == len(IDENTICAL)


def test_the_cache_goes_by_content_and_changes_no_result(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))
    duplicates(tree, **HERE)
    entries = set((tmp_path / "cache").iterdir())
    moved = shutil.copytree(tree, tmp_path / "moved")
    (moved / "train/a/2.jpg").rename(moved / "train/b/renamed.jpg")
    duplicates(moved, **HERE)
    assert set((tmp_path / "cache").iterdir()) == entries
    put(moved / "train/a/4.jpg", EDITS["cropped"](scene("fresh")))
    warm = duplicates(moved, **HERE)
    assert frozenset(("train/a/4.jpg", "val/b/fresh.jpg")) in names(warm)
    shutil.rmtree(tmp_path / "cache")
    assert duplicates(moved, **HERE) == warm


def test_the_list_replaces_only_a_list_and_never_lies_in_a_dataset(tree, tmp_path):
    split(tree, tmp_path / "all/one", **HERE)
    labels = put(tmp_path / "labels.csv", "path,label\n")
    for out, words in (
        (labels, "no list of duplicates"),
        (tmp_path, "is a folder"),
        (tmp_path / "all/one/pairs.csv", "stray file"),
    ):
        with pytest.raises(UsageError, match=words):
            duplicates(tree, out, **HERE)
    for _ in range(2):
        duplicates(tree, tmp_path / "pairs.csv", **HERE)
    split(tree, tmp_path / "all/two", format="indices", **HERE)
    with pytest.raises(DataError, match=r"holds 2 datasets.*Name one"):
        duplicates(tmp_path / "all", **HERE)
    with pytest.raises(DataError, match="Name the source"):
        duplicates(tmp_path / "all/two", **HERE)


def test_a_damaged_dataset_is_refused_with_its_fault(tree, tmp_path):
    split(tree, tmp_path / "out", format="tfrecord", **HERE)
    manifest = tmp_path / "out/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(DataError, match=r"^\S+out/manifest.json: .*99"):
        duplicates(tmp_path / "out", **HERE)


@pytest.mark.parametrize("kind", [None, "tfrecord"])
def test_the_report_shows_each_pair_under_its_names(tree, tmp_path, kind):
    path = tree if kind is None else tmp_path / "out"
    if kind:
        split(tree, path, format=kind, clients=2, **HERE)
    report(path, tmp_path / "page.html", deep=True, **HERE)
    lists = "".join(re.findall(r'"twins">.*?</ul>', (tmp_path / "page.html").read_text(), re.S))
    shown = re.findall(r'src="data:image/jpeg;base64,([^"]+)" alt="([^"]+)"', lists)
    assert {name for _, name in shown} == {*IDENTICAL[0][:2], *IDENTICAL[2][:2], *NEAR[1][:2]}
    for content, name in shown:
        files = (io.BytesIO(base64.b64decode(content)), tree / name)
        seen, stored = (np.int16(Image.open(each).resize((8, 8))) for each in files)
        assert np.abs(seen - stored).mean() < 4

    report(path, tmp_path / "page.html", deep=True, no_thumbnails=True, **HERE)
    page = (tmp_path / "page.html").read_text()
    assert "<code>val/b/mirrored.jpg</code>" in page
    assert "<img" not in page
