"""What may be written over, and what a build says of it."""

import errno
import gzip
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from shardsmith.core.errors import ShardsmithError, UsageError
from shardsmith.core.runtime import BuildRuntime
from shardsmith.core.saving import fresh_folder
from shardsmith.engine.build import Build, prepare
from shardsmith.pipelines.imagenet import imagenet
from shardsmith.pipelines.split import PIPELINE, SplitParams, split
from tests.support.files import put
from tests.support.plain_tfrecord import labelled, write_shard
from tests.support.small_builds import tree, write_photos


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "raw/photos", per_class=2)


def build_in(source, out, **options):
    return split(source, out, format="recordio", workers=1, **options)


@pytest.mark.parametrize("through_link", [False, True])
@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("raw/photos", "is the source itself"),
        ("raw/photos/class0/../", "is the source itself"),
        ("raw/photos/new/out", "is inside the source"),
        ("raw", "holds the input"),
        ("notes/a.txt", "is a file"),
        ("notes/a.txt/out", "is a file"),
        ("notes", r"did not write \(a.txt\)"),
        ("skeleton", r"did not write \(empty/\)"),
        ("web", "not a shardsmith manifest"),
    ],
)
def test_refusals_touch_nothing(target, complaint, through_link, photos, tmp_path):
    put(tmp_path / "notes/a.txt", b"mine")
    put(tmp_path / "web/manifest.json", b'{"name": "app"}')
    (tmp_path / "skeleton/empty").mkdir(parents=True)
    (tmp_path / "link").symlink_to(target)
    before = tree(tmp_path)
    with pytest.raises(UsageError, match=complaint):
        build_in(photos, tmp_path / ("link" if through_link else target))
    assert tree(tmp_path) == before


def test_a_source_named_through_a_link(photos, tmp_path):
    (tmp_path / "link").symlink_to(photos)
    with pytest.raises(UsageError, match="is inside the source"):
        build_in(tmp_path / "link", photos / "out")


def test_a_linked_target_stays_a_link(photos, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "out").symlink_to("disk")
    build_in(photos, tmp_path / "out")
    assert (tmp_path / "out").is_symlink()
    assert (tmp_path / "disk/train.rec").is_file()


def test_a_dataset_with_a_file_added_is_refused(photos, tmp_path):
    build_in(photos, tmp_path / "out", clients=2)
    put(tmp_path / "out/client_0001/model.pt", b"weights")
    with pytest.raises(UsageError, match=r"client_0001/model\.pt"):
        build_in(photos, tmp_path / "out")


def test_replacing_names_what_differs_and_leaves_nothing_old(photos, tmp_path, caplog):
    build_in(photos, tmp_path / "out", clients=3)
    put(tmp_path / "out/client_0002/.DS_Store", b"litter")
    build_in(photos, tmp_path / "out", clients=2)
    assert "replacing the dataset there (clients was 3, is 2)" in caplog.text
    build_in(photos, tmp_path / "fresh", clients=2)
    assert tree(tmp_path / "out") == tree(tmp_path / "fresh")


def test_a_dataset_that_fails_its_check_replaces_nothing(photos, tmp_path):
    build_in(photos, tmp_path / "out", clients=2)
    params, before = SplitParams.parse({"source": photos, "format": "recordio"}), tree(tmp_path)

    def check(folders):
        raise UsageError(f"saw {sorted(path.name for path in folders[0].glob('*.rec'))}")

    with (
        pytest.raises(UsageError, match=r"saw \['train.rec'\]"),
        Build(PIPELINE, params, tmp_path / "out", BuildRuntime(workers=1)) as run,
    ):
        run.write(*prepare(PIPELINE, params, run.pool), check)
    assert tree(tmp_path) == before


def test_a_dataset_in_a_lower_overlay_layer_is_named_as_the_cause(photos, tmp_path, monkeypatch):
    build_in(photos, out := tmp_path / "out", clients=2)
    before, rename = tree(out), Path.rename

    def as_overlayfs(path, target):
        if path == out:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr("shardsmith.engine.staging.exchange", lambda *_: False)
    monkeypatch.setattr(Path, "rename", as_overlayfs)
    with pytest.raises(ShardsmithError, match=r"out: cannot be renamed.*overlayfs.*Delete it"):
        build_in(photos, out)
    assert tree(out) == before
    shutil.rmtree(out)
    assert build_in(photos, out).datasets[0].reused == 8


def test_a_dry_run_writes_nothing(photos, tmp_path):
    before = tree(tmp_path)
    summary = build_in(photos, tmp_path / "new/out", clients=2, dry_run=True)
    assert tree(tmp_path) == before
    (planned,) = summary.datasets
    assert (planned.records, planned.clients, planned.files) == (8, 2, 2)
    payload = sum(path.stat().st_size for path in photos.rglob("*.jpg"))
    assert payload < planned.bytes < 1.1 * payload


def test_too_little_disk_is_refused_and_a_second_copy_counts(photos, tmp_path, monkeypatch):
    payload = sum(path.stat().st_size for path in photos.rglob("*.jpg"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1.5 * payload))
    params, before = SplitParams.parse({"source": photos, "format": "recordio"}), tree(tmp_path)
    with (
        pytest.raises(ShardsmithError, match=r"building needs about .* but only .* is free"),
        Build(PIPELINE, params, tmp_path / "out", BuildRuntime(workers=1), copies=2) as run,
    ):
        run.write(*prepare(PIPELINE, params, run.pool))
    assert tree(tmp_path) == before
    assert build_in(photos, tmp_path / "out").datasets[0].records == 8


def test_unpacking_the_source_counts_too(tmp_path, monkeypatch):
    examples = [labelled("p" * 10_000, label) for label in range(10)]
    shard = write_shard(tmp_path / "records/train-00000-of-00001", examples)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
    imagenet(shard, tmp_path / "plain", num_classes=1, train_shards=1)
    shard.write_bytes(gzip.compress(shard.read_bytes()))
    with pytest.raises(ShardsmithError, match=r"needs about 11\d\.\d kB, but only 50\.0 kB"):
        imagenet(shard, tmp_path / "packed", num_classes=1, train_shards=1)


def test_a_fresh_folder_is_filled_only_on_success(tmp_path):
    def fill(fails):
        with fresh_folder(tmp_path) as draft:
            (draft / "a").touch()
            if fails:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fill(fails=True)
    assert tree(tmp_path) == {}
    fill(fails=False)
    assert list(tree(tmp_path)) == ["a"]
    with pytest.raises(UsageError, match="holds a"):
        fill(fails=False)


def test_swapped_arguments_are_told_which_is_the_output_and_no_false_count(photos, tmp_path):
    for number in range(1100):
        put(photos / f"class0/{number}.txt", b"")
    with pytest.raises(UsageError, match=r"photos: is the output folder.* and many more\)"):
        build_in(tmp_path / "out", photos)


def test_the_same_build_again_warns_of_nothing(photos, tmp_path, caplog):
    for _ in range(2):
        build_in(photos, tmp_path / "out", clients=2)
    assert "replacing" not in caplog.text


def test_replacing_names_a_parameter_that_was_added_changed_or_taken_away(photos, tmp_path, caplog):
    first, second = sorted(path.name for path in photos.glob("class0/*"))
    put(tmp_path / "first.txt", f"class0/{first}".encode())
    put(tmp_path / "second.txt", f"class0/{second}".encode())
    for exclude in (None, tmp_path / "first.txt", tmp_path / "second.txt", None):
        build_in(photos, tmp_path / "out", exclude=exclude)
    assert re.findall(r"replacing the dataset there \(([^;)]*)", caplog.text) == [
        "exclude was not set, is a file",
        "exclude has changed",
        "exclude was a file, is not set",
    ]
