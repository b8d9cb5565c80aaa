"""`face` on sources other than RecordIO, and its two presets in one OUT."""

import io
import random
import shutil

import numpy as np
import pytest
from PIL import Image

from shardsmith.checks.validate import validate
from shardsmith.core.errors import UsageError
from shardsmith.pipelines.face import face
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from tests.support.files import files_below, json_of
from tests.support.plain_recordio import read_rec

PEOPLE = [f"person-{letter}" for letter in "abcdefghijkl"]
QUIETLY = {"workers": 1, "quiet": True}
PRETRAIN = {"identities": 6, "clients": 2, "min_images": 3, "max_images": 3, **QUIETLY}
FEDERATED = {**PRETRAIN, "preset": "federated", "probe_images": 1}


def write_people(root, blue=0):
    """A folder for each person. An image's red is its person's number, and its green its own."""
    for person, name in enumerate(PEOPLE):
        (root / name).mkdir(parents=True)
        for number in range(3):
            Image.new("RGB", (4, 4), (person, number, blue)).save(root / name / f"{number}.png")
    return root


def source_of(kind, root, blue=0):
    tree = write_people(root / "tree", blue)
    if kind == "folders":
        return tree
    if kind == "csv":
        rows = [f"tree/{name}/{n}.png,{p}\n" for p, name in enumerate(PEOPLE) for n in range(3)]
        (root / "people.csv").write_text("path,label\n" + "".join(rows))
        return root / "people.csv"
    # Shuffling, the default for some formats, would change which people appear first.
    split(tree, root / kind, format=kind, shuffle=False, **QUIETLY)
    return root / kind


def half(which, seed=100):
    people = list(range(12))
    random.Random(seed).shuffle(people)
    return people[:6] if which == "first" else people[6:]


def as_fedfr_reads(path):
    """The labels of record 0, and each image's label, person and number."""
    records = read_rec(path)
    head = records.pop(0).labels
    colours = [Image.open(io.BytesIO(each.payload)).getpixel((0, 0)) for each in records.values()]
    pairs = zip(records.values(), colours, strict=True)
    return list(head), [(each.labels[0], *colour[:2]) for each, colour in pairs]


@pytest.mark.parametrize("kind", ["folders", "csv", "tfrecord", "webdataset", "array"])
def test_any_source_gives_each_client_labels_from_0_and_an_identity_base(kind, tmp_path):
    source, out = source_of(kind, tmp_path), tmp_path / "out"
    face(source, out, **FEDERATED)
    face(source, out, **{**PRETRAIN, "clients": 1})
    for client in range(2):
        own = half("first")[3 * client :][:3]
        assert as_fedfr_reads(out / f"split_train_i0006c0002/client_000{client}/train.rec") == (
            [7, 3, 3 * client],
            [(label, person, n) for label, person in enumerate(own) for n in (1, 2)],
        )
    probes = [(label, person, 0) for label, person in enumerate(half("first"))]
    assert as_fedfr_reads(out / "local_veri_6/test.rec") == ([7, 6], probes)
    images = [(label, person, n) for label, person in enumerate(half("last")) for n in range(3)]
    assert as_fedfr_reads(out / "split_pretrain_6/client_0000/train.rec") == ([19, 6], images)
    checked = validate(out, deep=True, strict=True, source=source, **QUIETLY)
    assert [each.findings for each in checked.datasets] == [[]] * 4


def test_folder_names_are_kept_and_the_output_is_a_source_again(tmp_path):
    face(write_people(tmp_path / "tree"), tmp_path, **PRETRAIN)
    built, names = tmp_path / "split_pretrain_6", [PEOPLE[person] for person in half("last")]
    assert open_dataset(built).labels.tolist() == np.repeat(range(6), 3).tolist()
    assert [each["source"] for each in json_of(built / "classes.json")] == names
    split(built, tmp_path / "again", format="folder", **QUIETLY)
    for name in names:
        files = list((tmp_path / "again/train" / name).iterdir())
        reds = [Image.open(io.BytesIO(file.read_bytes())).getpixel((0, 0))[0] for file in files]
        assert reds == [PEOPLE.index(name)] * 3


def test_images_that_mxnet_cannot_decode_become_pngs(tmp_path):
    pixels = np.random.RandomState(0).randint(0, 256, (5, 4), np.uint8)
    (folder := tmp_path / "tree/ada").mkdir(parents=True)
    for name in ("0.jpg", "1.png", "2.pgm", "3.gif", "4.webp"):
        Image.fromarray(pixels).save(folder / name, lossless=True)
    options = {"identities": 1, "clients": 1, "min_images": 1, "pool": "all", **QUIETLY}
    face(folder.parent, tmp_path / "out", **options)
    records = read_rec(tmp_path / "out/split_pretrain_1/client_0000/train.rec")
    assert [records[1].payload, records[2].payload] == [
        (folder / name).read_bytes() for name in ("0.jpg", "1.png")
    ]
    for key in (3, 4, 5):
        image = Image.open(io.BytesIO(records[key].payload))
        assert (image.format, np.asarray(image.convert("L")).tolist()) == ("PNG", pixels.tolist())
    assert validate(tmp_path / "out", source=folder.parent, strict=True, **QUIETLY).ok


def test_only_the_training_split_is_used(tmp_path, caplog):
    write_people(tmp_path / "tree/train")
    write_people(tmp_path / "tree/val", blue=1)
    face(tmp_path / "tree", tmp_path / "out", **PRETRAIN)
    assert {image[0, 0, 2] for image, _ in open_dataset(tmp_path / "out")} == {0}
    assert "leaves out 36 images of val" in caplog.text


def test_the_clients_of_a_split_are_joined_and_its_val_rec_is_not_the_source(tmp_path):
    write_people(tmp_path / "tree/train")
    write_people(tmp_path / "tree/val", blue=1)
    split(tmp_path / "tree", tmp_path / "split", format="recordio", clients=2, **QUIETLY)
    face(tmp_path / "split", tmp_path / "out", **PRETRAIN)
    assert [image[0, 0, 2] for image, _ in open_dataset(tmp_path / "out")] == [0] * 18


def test_a_val_rec_beside_the_source_is_named(tmp_path, caplog):
    write_people(tmp_path / "tree/train")
    write_people(tmp_path / "tree/val", blue=1)
    split(tmp_path / "tree", tmp_path / "split", format="recordio", **QUIETLY)
    face(tmp_path / "split", tmp_path / "out", **PRETRAIN)
    assert "its val split (val.rec) is left out" in caplog.text


SHARED = len(set(half("first")) & set(half("last", seed=1)))


@pytest.mark.parametrize("kind", ["recordio", "folders", "csv"])
@pytest.mark.parametrize("pretrain_first", [True, False])
def test_a_second_preset_with_another_seed_is_refused(kind, pretrain_first, tmp_path):
    source, out = source_of(kind, tmp_path), tmp_path / "out"
    first, second = [FEDERATED, {**PRETRAIN, "seed": 1}][:: -1 if pretrain_first else 1]
    face(source, out, **first)
    before = files_below(out)
    for dry_run in (True, False):
        with pytest.raises(UsageError, match=f"holds {SHARED} of the 6 identities .* one seed"):
            face(source, out, **second, dry_run=dry_run)
    assert files_below(out) == before


def test_one_seed_is_refused_too_if_the_pools_meet(tmp_path):
    source = source_of("recordio", tmp_path)
    face(source, tmp_path / "out", **FEDERATED)
    with pytest.raises(UsageError, match=r"holds 6 of the 6 identities .* opposite pools"):
        face(source, tmp_path / "out", **PRETRAIN, pool="all")


@pytest.mark.parametrize("kind", ["recordio", "folders"])
def test_validate_finds_people_in_both_presets(kind, tmp_path):
    source = source_of(kind, tmp_path)
    face(source, tmp_path / "all/one", **FEDERATED)
    face(source, tmp_path / "all/other", **PRETRAIN, seed=1)
    assert not any(each.findings for each in validate(tmp_path / "all", **QUIETLY).datasets)
    shutil.move(tmp_path / "all/other/split_pretrain_6", tmp_path / "all/one")
    found = {
        each.path.name: each.findings for each in validate(tmp_path / "all", **QUIETLY).datasets
    }
    (finding,) = found["local_veri_6"]
    assert (finding.severity, finding.check) == ("error", "identities")
    assert f"shares {SHARED} of its 6 identities with ../split_pretrain_6" in finding.message


@pytest.mark.parametrize("kind", ["recordio", "folders"])
def test_equal_labels_of_another_source_are_other_people(kind, tmp_path):
    face(source_of(kind, tmp_path / "a"), tmp_path / "out", **FEDERATED)
    face(source_of(kind, tmp_path / "b", blue=1), tmp_path / "out", **PRETRAIN, pool="first")
    assert not any(each.findings for each in validate(tmp_path / "out", **QUIETLY).datasets)
