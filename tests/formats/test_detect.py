"""Damaged and untidy WebDataset shards and idx files, found by their content."""

import pytest

from shardsmith.core.errors import DataError
from shardsmith.core.parallel import Pool
from shardsmith.formats.detect import AnySourceParams, open_any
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
        ([("b.cls", b"1")], "needs one picture"),
        ([("b.png", b"x"), ("b.cls", b"cat")], "has b'cat' in .cls"),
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


def test_images_beside_a_csv_are_not_one_class_in_silence(tmp_path, caplog):
    put(tmp_path / "images/a.png", flat(0))
    put(tmp_path / "labels.csv", "path,label\nimages/a.png,4")
    opened(tmp_path)
    assert "has the one class images. If a CSV gives the labels" in caplog.text
