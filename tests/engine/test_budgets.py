"""The bytes depend neither on how work is cut into tasks, nor on where skipped records lay."""

import shutil
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardsmith.cli.main import main
from shardsmith.core.parallel import Pool
from shardsmith.engine import tasks
from tests.support.small_builds import command, tree, write_sources

SPLITS = {
    "recordio": "--format recordio",
    "insightface": "--format recordio --layout insightface",
    "tfrecord": "--format tfrecord --max-per-file 7",
    "webdataset": "--format webdataset --max-bytes 25kB",
    "array": "--format array --size 16",
    "folder": "--format folder",
}
BUDGETS = st.fixed_dictionaries(
    {
        "BATCH_BYTES": st.integers(1, 20_000),
        "TASK_BYTES": st.integers(1, 30_000),
        "FILE_BYTES": st.integers(1, 40_000),
        "_MANY_FILES": st.integers(1, 4),
        "PARTS_PER_TASK": st.integers(1, 3),
    }
)
# Runs of bad records empty whole spans and files, which single ones do not.
BAD = st.sets(st.integers(0, 23), max_size=5) | st.integers(0, 14).map(lambda n: range(n, n + 9))


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


def built(argv, out, budgets, shares_files):
    with (
        mock.patch.dict(vars(tasks), budgets),
        mock.patch.object(Pool, "is_local", shares_files),
        mock.patch("os.fsync"),
    ):
        assert main([*argv, "--workers", "1", "--on-error", "skip"]) == 0
    files = tree(out)
    shutil.rmtree(out)
    return files


def assert_independent(argv, out, budgets, shares_files):
    assert built(argv, out, budgets, shares_files) == built(argv, out, {}, True)


def spoiled(folder, copy, bad):
    images = sorted(shutil.copytree(folder, copy).rglob("*.jpg"))
    for place in bad:
        images[place].write_bytes(images[place].read_bytes()[:700])
    return str(copy)


@pytest.mark.parametrize("flags", SPLITS.values(), ids=SPLITS)
@settings(max_examples=6)
@given(BUDGETS, BAD, st.booleans())
def test_split(pristine, tmp_path_factory, flags, budgets, bad, shares_files):
    folder = tmp_path_factory.mktemp("split")
    source, out = spoiled(pristine / "photos", folder / "photos", bad), folder / "out"
    argv = ["split", source, str(out), "--clients", "2", "--partition", "by-class", *flags.split()]
    assert_independent(argv, out, budgets, shares_files)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@settings(max_examples=6)
@given(BUDGETS, BAD, st.booleans())
def test_segmentation(pristine, tmp_path_factory, compression, budgets, bad, shares_files):
    folder = tmp_path_factory.mktemp("pairs")
    source, out = spoiled(pristine / "pairs/images", folder / "images", bad), folder / "out"
    flags = ["--masks", str(pristine / "pairs/masks"), "--size", "24", "--max-per-file", "5"]
    argv = ["segmentation", source, str(out), *flags, "--compression", compression]
    assert_independent(argv, out, budgets, shares_files)


@pytest.mark.parametrize("name", ["cifar", "face"])
@settings(max_examples=4)
@given(BUDGETS, st.booleans())
def test_others(pristine, tmp_path, monkeypatch, name, budgets, shares_files):
    monkeypatch.chdir(pristine)
    assert_independent(command(name, tmp_path / "out"), tmp_path / "out", budgets, shares_files)
