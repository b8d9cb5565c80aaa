"""The bytes depend neither on how work is cut into batches, nor on where skipped records lay."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardsmith.cli.main import main
from tests.support.small_builds import command, tree, write_sources

SPLITS = {
    "recordio": "--format recordio",
    "insightface": "--format recordio --layout insightface",
    "tfrecord": "--format tfrecord --max-per-file 7",
    "tfrecord by bytes": "--format tfrecord --max-bytes 6kB",
    "webdataset": "--format webdataset --max-bytes 25kB",
    "resized": "--format tfrecord --max-bytes 6kB --size 16",
    "array": "--format array --size 16",
    "folder": "--format folder",
}
BATCH_BYTES = st.integers(1, 20_000)
# Runs of bad records empty whole batches and shards, which single ones do not.
BAD = st.sets(st.integers(0, 23), max_size=5) | st.integers(0, 14).map(lambda n: range(n, n + 9))


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


def built(argv, out, batch_bytes, on_error="skip"):
    flags = ["--workers=1", f"--on-error={on_error}", f"--batch-bytes={batch_bytes}"]
    assert main([*argv, *flags]) == 0
    files = tree(out)
    shutil.rmtree(out)
    return files


def assert_independent(argv, out, batch_bytes):
    assert built(argv, out, batch_bytes) == built(argv, out, "4MB")


def spoiled(folder, copy, bad):
    images = sorted(shutil.copytree(folder, copy).rglob("*.jpg"))
    for place in bad:
        images[place].write_bytes(images[place].read_bytes()[:700])
    return str(copy)


@pytest.mark.parametrize("flags", SPLITS.values(), ids=SPLITS)
@settings(max_examples=5)
@given(BATCH_BYTES, BAD)
def test_split(pristine, tmp_path_factory, flags, batch_bytes, bad):
    folder = tmp_path_factory.mktemp("split")
    source, out = spoiled(pristine / "photos", folder / "photos", bad), folder / "out"
    argv = ["split", source, str(out), "--clients", "2", "--partition", "by-class", *flags.split()]
    assert_independent(argv, out, batch_bytes)


@pytest.mark.parametrize("flags", SPLITS.values(), ids=SPLITS)
def test_shards_cut_in_advance_equal_those_cut_while_writing(pristine, tmp_path, flags):
    argv = ["split", str(pristine / "photos"), str(tmp_path / "out"), *flags.split()]
    ahead, streamed = (built(argv, tmp_path / "out", 2000, each) for each in ("fail", "skip"))
    assert ahead.pop("manifest.json") != streamed.pop("manifest.json")  # which records on_error
    assert ahead == streamed


@pytest.mark.parametrize("compression", ["none", "gzip"])
@settings(max_examples=6)
@given(BATCH_BYTES, BAD)
def test_segmentation(pristine, tmp_path_factory, compression, batch_bytes, bad):
    folder = tmp_path_factory.mktemp("pairs")
    source, out = spoiled(pristine / "pairs/images", folder / "images", bad), folder / "out"
    flags = ["--masks", str(pristine / "pairs/masks"), "--size", "24", "--max-per-file", "5"]
    argv = ["segmentation", source, str(out), *flags, "--compression", compression]
    assert_independent(argv, out, batch_bytes)


@pytest.mark.parametrize("name", ["cifar", "face"])
@settings(max_examples=4)
@given(BATCH_BYTES)
def test_others(pristine, tmp_path, monkeypatch, name, batch_bytes):
    monkeypatch.chdir(pristine)
    assert_independent(command(name, tmp_path / "out"), tmp_path / "out", batch_bytes)
