"""Damaged and untidy WebDataset shards and idx files, found by their content."""

import gzip
import struct

import pytest

from shardsmith.checks.inspect import inspect
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError
from shardsmith.core.parallel import Pool
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.pipelines.split import split as split_source
from tests.support.files import put, tar_of
from tests.support.trees import flat, idx_files

GOOD = [("a.png", flat(0)), ("a.cls", b"3\n")]


def opened(path):
    return open_any(AnySourceParams(source=path), Pool())


def test_litter_in_a_shard_is_no_sample(tmp_path):
    litter = [(name, b"x") for name in ("._a.png", "Thumbs.db", "README.md", "d/.DS_Store")]
    source = opened(put(tmp_path / "a.tar", tar_of([GOOD[0], *litter, GOOD[1]])))
    assert (source.labels.tolist(), source.rejected) == ([3], [])


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ([("b.png", b"x")], "has no member .cls"),
        ([("b.cls", b"1")], "needs one image"),
        ([("b.png", b"x"), ("b.cls", b"cat")], "has 'cat' in .cls"),
        ([("b.png", b"x"), ("b.cls", b"1")] * 2, "has two members of one name"),
    ],
)
def test_a_bad_sample_is_named(tmp_path, members, words):
    source = opened(put(tmp_path / "a.tar", tar_of(GOOD + members)))
    assert source.labels.tolist() == [3]
    assert [(e.item, words in e.reason) for e in source.rejected] == [("a.tar, sample b", True)]


@pytest.mark.parametrize("length", [520, 1024, 1100, 1537, 2048])
def test_a_shard_cut_anywhere_is_named(tmp_path, length):
    source = opened(put(tmp_path / "a.tar", tar_of(GOOD)[:length]))
    assert "is cut short" in source.rejected[-1].reason


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:-1], "needs 24 bytes"),
        (lambda data: data[:7] + b"\x17" + data[8:-1], "has 23 labels"),
        (lambda data: b"text" + data, "is not an idx file"),
        (lambda _: b"<html>", "HTML page"),
    ],
)
def test_damaged_idx_files_are_named(tmp_path, change, words):
    path = idx_files(tmp_path) / "train-labels-idx1-ubyte"
    put(path, change(path.read_bytes()))
    with pytest.raises(DataError, match=f"{path.name}.*{words}"):
        opened(tmp_path)


def test_one_of_several_sets_of_idx_files_is_chosen_by_its_images_file(tmp_path):
    for number, name in enumerate(("digits", "letters", "byclass")):
        for split, count in (("train", 3 + number), ("test", 2)):
            images = struct.pack(">4I", 0x803, count, 2, 2) + bytes(4 * count)
            labels = struct.pack(">2I", 0x801, count) + bytes([number] * count)
            put(tmp_path / f"emnist-{name}-{split}-images-idx3-ubyte.gz", gzip.compress(images))
            put(tmp_path / f"emnist-{name}-{split}-labels-idx1-ubyte.gz", gzip.compress(labels))
    with pytest.raises(DataError, match=r"holds 3 sets.*emnist-byclass-train-images-idx3-ubyte"):
        opened(tmp_path)
    path = tmp_path / "emnist-letters-train-images-idx3-ubyte.gz"
    source = opened(path)
    assert (source.labels.tolist(), source.splits["test"]) == ([1] * 6, range(4, 6))
    assert inspect(path, workers=1)[0].records == {"train": 4, "test": 2}
    split_source(path, tmp_path / "out", workers=1)
    assert validate(tmp_path / "out", source=path, workers=1).ok


def test_the_files_beside_shards_are_counted(tmp_path):
    put(tmp_path / "train.tar", tar_of(GOOD))
    put(tmp_path / "README", "about")
    put(tmp_path / ".DS_Store", "x")
    assert opened(tmp_path).ignored == 2
