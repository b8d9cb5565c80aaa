"""Data that others wrote."""

import gzip
import io
import struct
import tarfile

import pytest

from shardsmith.checks.findings import LISTED_AT_MOST
from shardsmith.checks.validate import validate
from tests.support import plain_recordio, trees
from tests.support.plain_tfrecord import labelled, write_shard
from tests.support.validation import checked, flip


@pytest.mark.parametrize(
    ("name", "records"),
    [("faces_reference", {"train": 8306}), ("imagenet_tfrecords", {"train": 512, "val": 128})],
)
def test_real_sets_pass(real_data, name, records):
    (result,) = checked(real_data / name, deep=True, strict=True).datasets
    assert (result.findings, result.records) == ([], records)


@pytest.mark.parametrize("write", [trees.tree, trees.tars, trees.recordio, trees.tfrecords])
def test_each_kind_is_counted(tmp_path, write):
    (result,) = checked(write(tmp_path), deep=True, strict=True).datasets
    assert (result.findings, result.pipeline) == ([], None)
    assert [(each.labels, each.counts) for each in result.label_counts] == [([0, 1, 2], [8, 8, 8])]


def test_overlapping_tfrecord_splits_give_the_number_of_shared_records(tmp_path):
    write_shard(tmp_path / "train-00000-of-00001", [labelled(f"p{n}", n % 3) for n in range(40)])
    val = [labelled(f"p{n}", n % 3, text="another name") for n in range(17, 50)]
    shard = write_shard(tmp_path / "validation-00000-of-00001", val)
    shard.write_bytes(gzip.compress(shard.read_bytes()))
    validation = checked(tmp_path)
    (found,) = validation.warnings
    assert validation.ok
    assert "val shares 23 records of 33 with train" in found.message
    assert "validation-00000-of-00001, record 1 = train-00000-of-00001, record 18" in found.message
    assert not checked(tmp_path, strict=True).ok


def test_unlabelled_tfrecords_and_other_keys(tmp_path):
    for split in ("train", "val"):
        write_shard(tmp_path / f"{split}.tfrecord", [{"x": [trees.flat(1)], "y": [5]}])
    (result,) = checked(tmp_path, deep=True).datasets
    assert (result.ok, len(result.warnings), result.label_counts) == (True, 1, [])
    assert checked(tmp_path, image_key="x", label_key="y").datasets[0].label_counts[0].labels == [5]
    assert "Its features are x, y" in checked(tmp_path, label_key="z").errors[0].message


def test_identical_files_in_two_splits_are_named(tmp_path):
    trees.put(trees.tree_with_val(tmp_path) / "val" / "bee" / "w.png", trees.flat(9))
    (found,) = checked(tmp_path).warnings
    assert "val/bee/w.png = train/bee/09.png" in found.message


def test_recordio_contents_do_not_depend_on_headers_or_parts(tmp_path):
    payloads = [plain_recordio.image(n) + bytes([n]) * (7 * n) for n in range(60)]
    plain_recordio.write_rec(
        tmp_path / "val", [(n, [0] * (1 + n), payloads[n]) for n in range(3, 60)]
    )
    plain_recordio.write_rec(tmp_path / "train", [(n, 0, payloads[n]) for n in range(50)])
    validation = checked(tmp_path)
    assert validation.ok
    assert "val shares 47 records of 57" in validation.warnings[0].message


def test_workers_share_the_decoding_of_one_large_shard(tmp_path):
    with (tmp_path / "train.rec").open("wb") as file:
        for key in range(40):
            image = b"no image" if key in (3, 37) else trees.flat(key)
            data = plain_recordio.image_data(0, key, image.ljust(10**6, b"\0"))
            file.write(plain_recordio.MAGIC + struct.pack("<I", len(data)) + data)
    errors = validate(tmp_path, deep=True, workers=2, quiet=True).errors
    assert [(e.check, e.position) for e in errors] == [("decode", f"record {n}") for n in (3, 37)]


def test_every_broken_record_is_reported_up_to_a_limit(tmp_path):
    plain_recordio.write_rec(tmp_path, [(n, 0, b"12345678") for n in range(LISTED_AT_MOST + 7)])
    for n in range(LISTED_AT_MOST + 7):
        flip(tmp_path / "train.rec", 40 * n + 5)
    *listed, rest = checked(tmp_path).errors
    assert [each.position for each in listed[:2]] == ["record at offset 0", "record at offset 40"]
    assert "7 more" in rest.message


def test_a_rec_without_its_index_is_walked(tmp_path):
    plain_recordio.write_rec(tmp_path, plain_recordio.insightface([0, 0, 1, 0]))
    (tmp_path / "train.idx").unlink()
    (result,) = checked(tmp_path / "train.rec").datasets
    assert (result.records, result.ok, len(result.warnings)) == ({"train": 4}, True, 1)


@pytest.mark.parametrize("label", [0.5, -1, float("nan")])
def test_a_label_that_is_no_class_is_an_error(tmp_path, label):
    plain_recordio.write_rec(tmp_path, plain_recordio.images([0, label, 1]))
    assert [(e.check, e.position) for e in checked(tmp_path).errors] == [("labels", "record 2")]


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_long_tar_names_keep_samples_apart(tmp_path, form):
    with tarfile.open(tmp_path / "a.tar", "w", format=form) as archive:
        for n in range(3):
            for field, content in (("png", trees.flat(n)), ("cls", b"%d\n" % n)):
                info = tarfile.TarInfo(f"{'d' * 120}{n}/{'é' * 20}.{field}")
                info.size, info.mtime = len(content), 1.5 if form == tarfile.PAX_FORMAT else 1
                archive.addfile(info, io.BytesIO(content))
    (result,) = checked(tmp_path, deep=True).datasets
    assert (result.findings, result.label_counts[0].labels) == ([], [0, 1, 2])
