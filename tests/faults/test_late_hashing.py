"""A source that was never hashed is hashed during the writing, and no output can tell."""

import errno
import functools
import json
import os
import shutil
import signal
import sys

import pytest
import xxhash

from shardsmith.core.blocks import is_mappable
from shardsmith.pipelines.split import split
from shardsmith.storage import stamps, walk
from shardsmith.storage.loose import LooseFiles
from tests.support.launcher import Strike, run, wait_until
from tests.support.small_builds import (
    SMALL_BUDGETS,
    command,
    image,
    tree,
    write_faces,
    write_sources,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strikes need forked workers")

RECORDS = {"face": 48, "split": 48, "segmentation": 24}
A_FILE = {
    "face": "faces/train.rec",
    "split": "photos/class0/000.jpg",
    "segmentation": "pairs/masks/0.png",
}
BEFORE_THE_MANIFEST = Strike("parent open .*provenance")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def sources(tmp_path, cache):
    """With a .rec that is large enough to be mapped."""
    root = write_sources(tmp_path / "sources")
    write_faces(root / "faces", [n // 6 for n in range(72)], lambda n: image(n) + bytes(40_000))
    settle(root)
    return root


def settle(root):
    wait_until(lambda: all(stamps.is_settled(path.stat()) for path in root.rglob("*")))


def build(name, out, sources, strike=None, workers=2):
    argv = command(name, out, "--workers", workers)
    return run(argv, cwd=sources, budgets=SMALL_BUDGETS, strike=strike)


def fingerprint_in(out):
    return json.loads(next(out.rglob("manifest.json")).read_bytes())["source"]["xxh3_128"]


def fingerprint_of(root, names):
    files = [(name.encode(), (root / name).read_bytes()) for name in names]
    lines = [
        b"%b\0%d\0%b" % (name, len(data), xxhash.xxh3_128_digest(data)) for name, data in files
    ]
    return xxhash.xxh3_128_hexdigest(b"".join(lines))


@pytest.mark.parametrize("name", ["split", "segmentation"])
def test_each_loose_file_is_opened_once(name, sources, tmp_path):
    for out in ("first", "second"):
        opened = build(name, tmp_path / out, sources).matching(r"open .*\.(jpg|png)$")
        assert len(opened) == len({line.split()[-1] for line in opened}) == 48
    assert tree(tmp_path / "first") == tree(tmp_path / "second")


def test_the_fingerprint_of_loose_files(sources, tmp_path):
    build("split", tmp_path / "out", sources)
    root = sources / "photos"
    names = sorted(str(path.relative_to(root)) for path in root.rglob("*.jpg"))
    assert fingerprint_in(tmp_path / "out") == fingerprint_of(root, names)


@pytest.mark.parametrize("strike", [None, Strike(r"worker open .*faces/train\.rec", victim="self")])
def test_the_fingerprint_of_a_rec_even_if_its_hasher_dies(strike, sources, tmp_path):
    if not is_mappable(sources / "faces/train.rec"):
        pytest.skip("this file system gives no lease, or does not say what is cached")
    first, second = (build("face", tmp_path / out, sources, strike) for out in ("first", "second"))
    reads = [len(each.matching(r"open .*faces/train\.rec")) for each in (first, second)]
    assert first.matching("worker open")[0].endswith((".entry", "faces/train.rec"))
    assert reads[0] > reads[1]
    expected = fingerprint_of(sources / "faces", ["train.rec", "train.idx"])
    assert fingerprint_in(tmp_path / "first") == fingerprint_in(tmp_path / "second") == expected


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("keeps_cache", [True, False])
def test_a_first_build_resumes(name, keeps_cache, sources, cache, tmp_path):
    assert build(name, tmp_path / "a", sources, BEFORE_THE_MANIFEST).status < 0
    if not keeps_cache:
        shutil.rmtree(cache)
    resumed = build(name, tmp_path / "a", sources)
    assert resumed.reused == RECORDS[name]
    assert not resumed.matching(r"open .*\.(jpg|png)$")  # the receipts hold their digests
    shutil.rmtree(cache)
    build(name, tmp_path / "b", sources, workers=1)
    assert tree(tmp_path / "a") == tree(tmp_path / "b")


@pytest.mark.parametrize("name", RECORDS)
def test_no_work_of_a_first_build_outlives_a_change_behind_size_and_time(name, sources, tmp_path):
    assert build(name, tmp_path / "a", sources, BEFORE_THE_MANIFEST).status < 0
    path = sources / A_FILE[name]
    before, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle(sources)
    rerun = build(name, tmp_path / "a", sources)
    assert (rerun.status, rerun.reused) == (0, 0)


@pytest.mark.parametrize("name", RECORDS)
def test_a_build_from_a_hashed_source_resumes_from_a_copy_of_it(name, sources, tmp_path):
    build(name, tmp_path / "b", sources)
    assert build(name, tmp_path / "a", sources, BEFORE_THE_MANIFEST).status < 0
    copy = shutil.copytree(sources, tmp_path / "copy")
    settle(copy)
    assert build(name, tmp_path / "a", copy).reused == RECORDS[name]
    assert tree(tmp_path / "a") == tree(tmp_path / "b")


def test_files_that_were_just_written_are_hashed_first(sources, tmp_path, monkeypatch):
    """A write within the same tick of the clock would not change their stamps."""
    read, real = [], LooseFiles.read_one
    monkeypatch.setattr(walk, "is_settled", lambda _: False)
    monkeypatch.setattr(LooseFiles, "read_one", lambda *args: read.append(1) or real(*args))
    split(sources / "photos", tmp_path / "out", format="webdataset", workers=1)
    assert len(read) == 2 * 48


def test_no_work_of_a_first_build_outlives_a_rename_that_changes_no_stamp(sources, tmp_path):
    assert build("split", tmp_path / "a", sources, BEFORE_THE_MANIFEST).status < 0
    (sources / "photos/class3").rename(sources / "photos/class4")
    rerun = build("split", tmp_path / "a", sources)
    assert (rerun.status, rerun.reused) == (0, 0)


def fail_then_die(note):
    """The first time as a disk that fails to read, and then as `kill -9`."""
    if note.exists():
        os.kill(os.getpid(), signal.SIGKILL)
    note.touch()
    raise OSError(errno.EIO, os.strerror(errno.EIO))


@pytest.mark.parametrize("name", ["split", "segmentation"])
def test_a_file_that_could_not_be_read_is_tried_again(name, sources, tmp_path):
    def skipping(out, strike=None):
        argv = command(name, tmp_path / out, "--workers", 1, "--on-error", "skip")
        return run(argv, cwd=sources, budgets=SMALL_BUDGETS, strike=strike)

    action = functools.partial(fail_then_die, tmp_path / "failed")
    assert skipping("a", Strike(f"open .*{A_FILE[name]}", action=action, repeats=True)).status < 0
    assert 0 < skipping("a").reused < RECORDS[name]
    skipping("b")
    assert tree(tmp_path / "a") == tree(tmp_path / "b")
