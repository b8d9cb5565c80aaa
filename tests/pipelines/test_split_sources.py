"""The less usual ways in which a source reaches `split`."""

import hashlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.formats.cifar.download import ARCHIVES, Archive
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.face import face
from shardsmith.pipelines.split import split
from tests.support import launcher, trees
from tests.support.files import files_below, json_of, put
from tests.support.opened import IMPOSTORS
from tests.support.plain_cifar import write_archive, write_cifar
from tests.support.plain_tfrecord import write_shard
from tests.support.trees import LABELS, flat
from tests.support.written import all_greys, greys, skipped

EVERY = list(LABELS.items())


@pytest.fixture
def run(tmp_path):
    def run(source, out="out", **options):
        split(source, tmp_path / out, workers=1, **options)
        return tmp_path / out

    return run


@pytest.fixture
def faces(tmp_path):
    """Three clients, each with one identity whose label there is 0."""
    source, out = trees.recordio(tmp_path / "rec"), tmp_path / "faces"
    face(source, out, identities=3, clients=3, min_images=1, pool="all", workers=1)
    return out / "split_pretrain_3"


def arrays_of(out, name):
    images, labels = (np.load(out / f"{name}_{kind}.npy") for kind in ("images", "labels"))
    return sorted(zip(map(bytes, images), labels.tolist(), strict=True))


def assert_holds_cifar(out, made):
    assert arrays_of(out, "train") == sorted(zip(map(bytes, made.images), made.labels, strict=True))
    assert arrays_of(out, "test") == sorted(
        zip(map(bytes, made.test_images), made.test_labels, strict=True)
    )


def test_download(run, mirror, tmp_path, monkeypatch):
    made = write_cifar(tmp_path, form="python", count=10)
    served = write_archive(made.folder, tmp_path / "cifar-10-python.tar.gz")
    md5 = hashlib.md5(served.read_bytes()).hexdigest()
    monkeypatch.setitem(ARCHIVES, "cifar10", Archive(served.name, md5))
    assert_holds_cifar(run(tmp_path / "fetched", download="cifar10", url=mirror), made)


def test_worker_pickles_give_their_pixels_back(run, tmp_path):
    made = write_cifar(tmp_path, count=20)
    cifar(made.folder, tmp_path / "pickles", clients=2, val=0, no_augment=True, workers=1)
    assert_holds_cifar(run(tmp_path / "pickles"), made)


def test_face_clients_get_their_identities_back(run, faces):
    assert all_greys(run(faces.parent)) == EVERY


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("classes.json", lambda entries: entries.pop(), "no source label"),
        ("classes.json", lambda entries: entries[0].update(label=5), "no source label"),
        ("classes.json", lambda entries: entries[0].update(source="ant"), "no source label"),
        ("manifest.json", lambda manifest: manifest.update(files=[]), "no shards"),
        ("manifest.json", lambda m: [f.update(format="zip") for f in m["files"]], "shards of zip"),
        (
            "manifest.json",
            lambda m: [f.update(format="folder") for f in m["files"]],
            "shards of folder",
        ),
    ],
)
def test_a_dataset_that_disagrees_with_itself_is_refused(run, faces, name, change, words):
    change(value := json_of(faces / name))
    put(faces / name, json.dumps(value))
    with pytest.raises(DataError, match=f"{name}: .*{words}"):
        run(faces)


@pytest.mark.parametrize("kind", IMPOSTORS)
@pytest.mark.parametrize("name", ["train-last.tar", "train-9.tfrecord"])
def test_a_file_in_place_of_a_shard_is_a_bad_item(run, tmp_path, name, kind):
    source = (trees.tars if name.endswith(".tar") else trees.tfrecords)(tmp_path / "source")
    put(source / name, IMPOSTORS[kind])
    with pytest.raises(DataError, match=f"{name}: is (an? )?{kind}"):
        run(source)
    out = run(source, on_error="skip")
    assert (all_greys(out), list(skipped(out))) == (EVERY, [name])
    with pytest.raises(DataError, match=f"{name}: is (an? )?{kind}"):
        run(put(tmp_path / "alone" / name, IMPOSTORS[kind]).parent, "none", on_error="skip")


def test_tfrecord_keys(run, tmp_path):
    examples = [{"png": [flat(n)], "coarse": [9], "fine": [LABELS[n]]} for n in LABELS]
    source = write_shard(tmp_path / "source/train-0.tfrecord", examples).parent
    with pytest.raises(DataError, match="coarse, fine, png"):
        run(source)
    assert greys(run(source, image_key="png", label_key="fine", shuffle=False)) == EVERY


@pytest.mark.parametrize("base", [0, 1])
def test_source_label_base_places_wordnet_ids(run, tmp_path, base):
    """The ostrich has the index 9, and no label tells where this source starts."""
    examples = [{"image/encoded": [flat(n)], "image/class/label": [n]} for n in (8, 9, 10)]
    others = [*range(1, 8), *range(11, 1000), 1001]
    examples += [{"image/encoded": [flat(0)], "image/class/label": [n]} for n in others]
    source = write_shard(tmp_path / "source/train-0.tfrecord", examples).parent
    with pytest.raises(DataError, match="source_label_base"):
        run(source, classes="n01518878")
    assert greys(run(source, classes="n01518878", source_label_base=base)) == [(9 + base, 0)]


@pytest.mark.parametrize("maker", [trees.tree, trees.tars])
def test_a_read_only_source(tmp_path, maker):
    source = maker(tmp_path / "source")
    before, paths = files_below(source), [source, *source.rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    try:
        argv = ["split", "source", "out", "--workers", "1"]
        result = launcher.run(argv, cwd=tmp_path, obeys_permissions=True)
    finally:
        for path in paths:
            path.chmod(0o755)
    assert result.status == 0, result.stderr
    assert (all_greys(tmp_path / "out"), files_below(source)) == (EVERY, before)


def test_the_c_locale_changes_no_byte(run, tmp_path):
    put(tmp_path / "source/café.png", flat(1))
    put(tmp_path / "source/猫.png", flat(2))
    source = put(tmp_path / "source/list.csv", "path,label\ncafé.png,thé\n猫.png,猫\n")
    argv = [sys.executable, "-m", "shardsmith", "split", source, tmp_path / "c", "--workers", "1"]
    subprocess.run(argv, env={**os.environ, "LC_ALL": "C"}, check=True, capture_output=True)
    assert greys(tmp_path / "c") == [(1, 0), (2, 1)]
    assert files_below(tmp_path / "c") == files_below(run(source))
