import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from shardsmith.checks.findings import Validation
from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.pack import pack_tfrecords
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from tests.support import trees
from tests.support.image_bytes import saved
from tests.support.partitions import plain_skew
from tests.support.validation import (
    CASES,
    Records,
    checked,
    edit_json,
    findings,
    flip,
    rewrite_manifest,
)

SOUND = [
    *(case.command for case in CASES.values()),
    "face faces --identities 8 --clients 3 --min-images 1 --pool all --no-relabel",
    "cifar cifar --clients 2 --batch-size 2 --partition iid --client-test 0.3 --array-type mxnet",
    "cifar cifar --clients 2 --batch-size 2 --no-augment",
    "imagenet imagenet --classes 3,1 --train-shards 1 --val-shards 1 --keep-features --shuffle",
    "imagefolder photos --size 12 --num-classes 3 --seed 4 --resize fast",
    "split photos --format tfrecord --size 12 --clients 2 --partition by-class --client-test 0.2",
    "split photos --format recordio --layout plain --num-classes 2 --shuffle",
    "split cifar --format folder --clients 2",
    "split cifar",
    "split imagenet --format folder",
    "split imagenet --format indices --num-classes 2 --test 0.2",
    "split faces --clients 4 --partition dirichlet --format webdataset --max-per-file 7",
]


@pytest.mark.parametrize("command", SOUND)
def test_sound_output_passes_deep_against_its_source(workshop, command):
    out, source = workshop.built(command), workshop.source_of(command)
    validation = checked(out, deep=True, source=source, strict=True)
    assert validation.errors == []
    assert all("source" in each.checks for each in validation.datasets)


@pytest.mark.parametrize("kind", CASES)
def test_without_a_manifest_the_same_is_counted(workshop, tmp_path, kind):
    folder = workshop.copy(kind, tmp_path)
    listed = checked(folder).datasets
    for path in folder.rglob("manifest.json"):
        path.unlink()
    for before, after in zip(listed, checked(folder, deep=True).datasets, strict=True):
        assert [(each.severity, each.file) for each in after.findings] == [
            ("warning", "manifest.json")
        ]
        if before.format != "indices":
            assert (after.format, after.records, after.skew) == (
                before.format,
                before.records,
                before.skew,
            )


def test_a_dataset_made_of_a_dataset_and_one_with_skips_pass(workshop, tmp_path):
    source = workshop.built(CASES["pickle"].command) / "dataset_split_2"
    split(source, tmp_path / "again", clients=2, format="tfrecord", workers=1)
    assert checked(tmp_path / "again", deep=True, source=source).errors == []
    trees.put(trees.tree(tmp_path / "tree") / "ant" / "00x.png", b"no image")
    split(
        tmp_path / "tree",
        tmp_path / "out",
        format="recordio",
        clients=2,
        on_error="skip",
        workers=1,
    )
    assert checked(tmp_path / "out", deep=True, source=tmp_path / "tree").errors == []


def test_figures_are_recounted(workshop):
    out = workshop.built(CASES["webdataset"].command)
    (result,) = checked(out).datasets
    clients = [
        np.array(rows) for rows in json.loads((out / "partition.json").read_text())["clients"]
    ]
    labels = np.arange(48) // 12
    assert (result.records, result.client_sizes) == ({"train": 36, "val": 12}, {0: 18, 1: 18})
    assert result.label_counts[0].counts == np.bincount(labels[clients[0]]).tolist()
    assert result.skew == pytest.approx(plain_skew(labels, clients), abs=1e-4)
    files = [path for path in out.rglob("*") if path.is_file() and path.name != "manifest.json"]
    assert result.bytes == sum(path.stat().st_size for path in files)


def test_workers_change_nothing_and_the_cache_is_left_alone(workshop, tmp_path, monkeypatch):
    command = CASES["face"].command
    out, options = workshop.built(command), {"deep": True, "source": workshop.source_of(command)}
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))
    alone = checked(out, **options)
    assert validate(out, workers=2, quiet=True, **options) == alone
    assert os.environ["SHARDSMITH_CACHE"] == str(tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def copy_origin(source, row, target, place):
    """Make the provenance of ``target`` name, at ``place``, the record that ``source`` has."""
    origin = (source / "provenance.bin").read_bytes().partition(b"\n")[2][12 * row :][:12]
    head, _, body = (target / "provenance.bin").read_bytes().partition(b"\n")
    body = body[: 12 * place] + origin + body[12 * place + 12 :]
    (target / "provenance.bin").write_bytes(head + b"\n" + body)
    rewrite_manifest(target)


def test_a_source_record_in_two_splits_is_an_error(workshop, tmp_path):
    folder = workshop.copy("insightface", tmp_path)
    copy_origin(folder, 0, folder, 37)
    (found,) = checked(folder).errors
    assert (found.check, found.file, found.position) == ("leakage", "val.rec", "record 2")
    assert "client_0000/train.rec, record 1" in found.message


def test_the_probe_set_is_checked_against_training_and_the_gallery_is_exempt(workshop, tmp_path):
    root = workshop.copy("federated", tmp_path)
    assert checked(root, strict=True).ok
    training, probe = root / "split_train_i0008c0002", root / "local_veri_8"
    records = Records(probe / "test.rec", "face")
    records.items[0] = Records(training / "client_0000/train.rec", "face").items[0]
    records.save()
    copy_origin(training, 0, probe, 0)
    validation = checked(root)
    assert [each.path.name for each in validation.datasets if each.findings] == ["local_veri_8"]
    for check in ("leakage", "duplicates"):
        (found,) = findings(validation, check)
        assert "../split_train_i0008c0002/client_0000/train.rec, record 1" in found.message


def test_the_pair_list_must_agree(workshop, tmp_path):
    probe = workshop.copy("federated", tmp_path) / "local_veri_8"
    flip(probe / "idx_id_pair.txt", -2)
    rewrite_manifest(probe)
    assert [(e.file, e.position) for e in checked(probe).errors] == [("idx_id_pair.txt", "line 17")]


def test_an_identity_on_two_clients_is_an_error(workshop, tmp_path):
    folder = workshop.copy("face", tmp_path)
    edit_json(folder / "classes.json", lambda each: each[5].update(source=each[0]["source"]))
    rewrite_manifest(folder)
    (found,) = checked(folder).errors
    assert (found.check, found.file) == ("identities", "client_0001/train.rec")


def test_a_label_out_of_range_is_an_error(workshop, tmp_path):
    folder = workshop.copy("imagenet", tmp_path)
    records = Records(folder / CASES["imagenet"].shard, "imagenet")
    records.items[2] = (4, records.items[2][1])
    records.save()
    (found,) = findings(checked(folder), "labels")
    assert (found.file, found.position) == (CASES["imagenet"].shard, "record 2")


def test_a_class_with_an_empty_folder_is_absent_from_training(tmp_path):
    (trees.tree(tmp_path / "tree") / "dog").mkdir()
    split(tmp_path / "tree", tmp_path / "out", format="array", workers=1)
    (of_tree,), (of_output,) = checked(tmp_path / "tree").errors, checked(tmp_path / "out").warnings
    for found in (of_tree, of_output):
        assert "1 class absent from training: 3 (dog)" in found.message
    assert checked(tmp_path / "out").ok


def test_a_class_that_only_a_drawn_holdout_has_is_an_error(workshop, tmp_path):
    folder = workshop.copy("array", tmp_path)
    for path in folder.glob("client_*/train_labels.npy"):
        np.save(path, np.load(path).clip(max=2))
    (found,) = findings(checked(folder), "labels")
    assert (found.severity, "absent from training: 3" in found.message) == ("error", True)


def test_classes_that_a_scheme_gives_to_nobody_are_a_warning(workshop):
    command = "split photos --clients 2 --partition pathological --classes-per-client 1"
    validation = checked(workshop.built(command))
    assert validation.ok
    assert "2 classes absent from training" in validation.warnings[0].message


def test_deep_checks_the_shapes_and_values_of_masks(workshop, tmp_path):
    folder = workshop.copy("segmentation", tmp_path)
    records = Records(folder / CASES["segmentation"].shard, "segmentation")
    records.items[0][1].update(mask=[b"\x09" * 64], portrait_mask=[b"\x01" * 64])
    records.items[1][1].update(portrait_mask=[b"\x02" * 64])
    records.items[2][1].update(image=[bytes(191)])
    records.save()
    rewrite_manifest(folder)
    assert checked(folder).ok
    errors = checked(folder, deep=True).errors
    for found, words in zip(errors, ("values 9", "portrait_mask", "191 bytes"), strict=True):
        assert words in found.message


@pytest.mark.parametrize("kind", ["face", "webdataset"])
def test_images_are_decoded_unless_quick(workshop, tmp_path, kind):
    folder = workshop.copy(kind, tmp_path)
    records = Records(folder / CASES[kind].shard, kind)
    records.items[1] = (records.items[1][0], records.items[1][1][:700])
    records.save()
    rewrite_manifest(folder)
    for flags, status in (("--quick", 0), ("--deep", 1), ("--quiet", 1)):
        assert main(["validate", str(folder), "--workers=1", flags]) == status
    (found,) = validate(folder, workers=1).errors
    assert (found.check, found.position) == ("decode", "record 2" if kind == "face" else "record 1")


def test_segmentation_asks_for_the_masks_and_the_palette(tmp_path):
    images, masks = tmp_path / "a", tmp_path / "b"
    for n in range(3):
        trees.put(images / f"{n}.png", trees.flat(n))
        trees.put(masks / f"{n}.png", saved(np.full((8, 8, 3), (255, 0, 0), np.uint8)))
    palette = trees.put(tmp_path / "p.csv", "label,name,r,g,b\n1,red,255,0,0\n")
    out = tmp_path / "out"
    segmentation(images, out, masks=masks, palette=palette, size=8, workers=1)
    assert checked(out, deep=True, source=images, masks=masks, palette=palette).errors == []
    with pytest.raises(UsageError, match="palette is missing"):
        checked(out, source=images, masks=masks)
    with pytest.raises(UsageError, match="masks is missing"):
        checked(out, source=images, palette=palette)
    with pytest.raises(UsageError, match="is not the palette"):
        checked(out, source=images, masks=masks, palette=images / "0.png")


def test_packed_items_have_no_source(tmp_path):
    pack_tfrecords(range(30), tmp_path / "out", lambda n: {"n": n}, workers=1)
    assert checked(tmp_path / "out", deep=True, strict=True).ok
    (found,) = checked(tmp_path / "out", source=tmp_path).errors
    assert "pack_tfrecords" in found.message


def test_another_source_fails(workshop):
    (found,) = checked(
        workshop.built(CASES["array"].command), source=workshop.sources / "faces"
    ).errors
    assert "48 records that the source lacks" in found.message


def test_a_later_format_version_is_refused(workshop, tmp_path):
    folder = workshop.copy("array", tmp_path)
    edit_json(folder / "manifest.json", lambda manifest: manifest.update(format_version=2))
    (folder / "provenance.bin").unlink()
    (found,) = checked(folder).errors
    assert "format_version 2" in found.message
    assert "Upgrade" in found.message


def test_datasets_are_found_at_any_depth_but_not_in_scratch(workshop, tmp_path):
    for name in ("a/b/c", "test", ".scratch/out"):
        shutil.copytree(workshop.built(CASES["array"].command), tmp_path / name)
    trees.recordio(tmp_path / "a" / "faces")
    trees.put(tmp_path / "test" / ".DS_Store", b"litter")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    validation = checked(tmp_path, tmp_path / "test")
    assert validation.ok
    assert [str(d.path.relative_to(tmp_path)) for d in validation.datasets] == [
        "a/b/c",
        "a/faces",
        "test",
    ]


def test_nothing_to_check_is_an_error(tmp_path):
    trees.put(tmp_path / "README.md", "words")
    with pytest.raises(DataError, match="nothing to check"):
        checked(tmp_path)
    assert main(["validate", str(tmp_path / "absent")]) == 1
    assert main(["validate"]) == 2


@pytest.mark.parametrize(
    "name", ["val_images.npy", "val_labels.npy", "classes.json", "manifest.json"]
)
def test_a_named_pipe_is_named_and_never_opened(workshop, tmp_path, name):
    folder = workshop.copy("array", tmp_path)
    (folder / name).unlink()
    os.mkfifo(folder / name)
    assert name in [each.file for each in checked(folder).errors]


def test_json_is_the_same_anywhere_and_reads_back(workshop, tmp_path):
    texts = []
    for base in (tmp_path / "one", tmp_path / "two"):
        flip(workshop.copy("face", base) / "client_0000/train.rec", 800)
        validation = checked(base)
        texts.append(validation.to_json(base))
        assert Validation.from_json(texts[-1], base) == validation
    assert texts[0] == texts[1]
    assert Validation.from_json(texts[0]).datasets[0].path == Path("copy")


def test_names_stay_text_in_junit_json_and_the_terminal(workshop, tmp_path, capsys):
    folder, name = workshop.copy("array", tmp_path), '<b>&"]]>\x1b[2J\x01.txt'
    trees.put(folder / name, "x")
    xml, report = tmp_path / "r" / "junit.xml", tmp_path / "r" / "v.json"
    assert main(["validate", str(folder), "--junit", str(xml), "--json", str(report)]) == 1
    top = ElementTree.parse(xml).getroot()
    assert (top.get("failures"), top.find(".//b")) == ("1", None)
    assert int(top.get("tests")) == len(top.findall("testsuite/testcase")) > 4
    assert top.find(".//testcase[@name='files']/failure").text.startswith(
        '<b>&"]]>\\x1b[2J\\x01.txt:'
    )
    assert json.loads(report.read_text())["datasets"][0]["findings"][0]["file"] == name
    assert "\x1b" not in capsys.readouterr().out


def test_a_dataset_and_its_source_that_are_swapped_are_told_so(workshop):
    command = "split imagenet --format folder"
    (error,) = checked(workshop.source_of(command), source=workshop.built(command)).errors
    assert "swap the two paths" in error.message
