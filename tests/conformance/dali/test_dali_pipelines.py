"""DALI reads what the pipelines write."""

import pytest

from shardsmith.pipelines.imagenet import imagenet
from tests.support.dali_tools import read_recordio, read_tars, read_tfrecords, tfrecord2idx
from tests.support.files import json_of
from tests.support.known_images import QUIETLY, as_bytes, split_tree


def images(samples):
    return as_bytes((pixels, label) for _, pixels, label in samples)


@pytest.mark.parametrize("data", ["sample", "real_data"])
def test_dali_reads_an_imagenet_subset_by_our_indexes(request, data, tmp_path):
    folder = "imagenet" if data == "sample" else "imagenet_tfrecords"
    source, out = request.getfixturevalue(data) / folder, tmp_path / "out"
    imagenet(source, out, num_classes=5, train_shards=3, val_shards=2, **QUIETLY)
    new_label = {each["source"]: each["label"] for each in json_of(out / "classes.json")}
    for split in ("train", "validation"):
        originals = sorted(source.rglob(f"{split}-*"))
        theirs = [tmp_path / f"{path.name}.source.idx" for path in originals]
        for path, index in zip(originals, theirs, strict=True):
            tfrecord2idx(path, index)
        whole = read_tfrecords(originals, theirs)
        expected = [(data, new_label[label]) for data, _, label in whole if label in new_label]
        shards = sorted((out / split).iterdir())
        indexes = [out / "idx_files" / split / f"{shard.name}.idx" for shard in shards]
        for shard, index in zip(shards, indexes, strict=True):
            assert index.read_bytes() == tfrecord2idx(shard, tmp_path / "idx")
        assert [(data, label) for data, _, label in read_tfrecords(shards, indexes)] == expected


def test_dali_reads_each_clients_tfrecords(made, tmp_path):
    for client, expected in enumerate(made.clients):
        shards = sorted(made.root.glob(f"tfrecord/client_{client:04d}/*.tfrecord"))
        indexes = [shard.with_suffix(".tfrecord.idx") for shard in shards]
        for shard, index in zip(shards, indexes, strict=True):
            assert index.read_bytes() == tfrecord2idx(shard, tmp_path / "idx")
        assert images(read_tfrecords(shards, indexes)) == as_bytes(expected)


def test_dali_reads_each_clients_plain_recordio(made, tmp_path):
    split_tree(made.root / "tree", tmp_path / "out", "recordio", layout="plain")
    for client, expected in enumerate(made.clients):
        rec = tmp_path / f"out/client_{client:04d}/train.rec"
        assert images(read_recordio(rec, rec.with_suffix(".idx"))) == as_bytes(expected)


def test_dali_reads_each_clients_tars(made):
    for client, expected in enumerate(made.clients):
        shards = sorted(made.root.glob(f"webdataset/client_{client:04d}/*.tar"))
        assert images(read_tars(shards)) == as_bytes(expected)
