"""Finished work is reused only while source, parameters, code and its own hashes hold."""

import errno
import functools
import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import shardsmith
from tests.support.launcher import Strike, run
from tests.support.plain_tfrecord import labelled, read_examples, write_shard
from tests.support.small_builds import command, image, tree

BEFORE_THE_MANIFEST = Strike("parent open .*provenance")


def stop_late(argv, cwd):
    assert run(argv, cwd=cwd, strike=BEFORE_THE_MANIFEST).status < 0


@pytest.mark.parametrize("name", ["cifar", "split"])
def test_another_parameter(name, sources, unbroken, tmp_path):
    stop_late(command(name, tmp_path / "out", "--seed", 1), sources)
    result = run(command(name, tmp_path / "out", "--seed", 2), cwd=sources)
    assert result.reused == 0
    assert tree(tmp_path) == tree(unbroken(name, "--seed", 2))


def test_another_worker_count_reuses_everything(sources, unbroken, tmp_path):
    stop_late(command("split", tmp_path / "out", "--workers", 3), sources)
    argv = command("split", tmp_path / "out", "--workers", 1)
    assert run(argv, cwd=sources).reused == 48
    assert tree(tmp_path) == tree(unbroken("split"))


@pytest.mark.parametrize(
    ("name", "file"), [("face", "faces/train.rec"), ("split", "photos/class0/000.jpg")]
)
def test_a_source_changed_behind_its_size_and_time(name, file, sources, tmp_path):
    own = Path(shutil.copytree(sources, tmp_path / "sources"))
    stop_late(command(name, tmp_path / "a"), own)
    before = (own / file).stat()
    (own / file).write_bytes((own / file).read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2"))
    os.utime(own / file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(command(name, tmp_path / "a"), cwd=own).reused == 0
    run(command(name, tmp_path / "b"), cwd=own)
    assert tree(tmp_path / "a") == tree(tmp_path / "b") != {}


@pytest.mark.parametrize(("name", "records"), [("face", 48), ("split", 48), ("segmentation", 24)])
def test_a_copy_of_the_source_and_an_empty_cache_reuse_everything(
    name, records, sources, unbroken, tmp_path, tmp_path_factory, monkeypatch
):
    stop_late(command(name, tmp_path / "out"), sources)
    copy = shutil.copytree(sources, tmp_path_factory.mktemp("elsewhere") / "sources")
    monkeypatch.setenv("SHARDSMITH_CACHE", str(copy.parent / "cache"))
    assert run(command(name, tmp_path / "out"), cwd=copy).reused == records
    assert tree(tmp_path) == tree(unbroken(name))


def test_a_renamed_class_folder(sources, tmp_path):
    own = shutil.copytree(sources / "photos", tmp_path / "sources/photos")
    stop_late(command("split", tmp_path / "out"), own.parent)
    (own / "class3").rename(own / "class4")
    rerun = run(command("split", tmp_path / "out"), cwd=own.parent)
    assert (rerun.status, rerun.reused) == (0, 0)


def fail_then_die(staging, operation):
    """As a disk that fails to read a file while it is copied, and later as `kill -9`."""
    if "provenance" in operation:
        os.kill(os.getpid(), signal.SIGKILL)
    if any(staging.glob("work-*")):
        raise OSError(errno.EIO, os.strerror(errno.EIO))


@pytest.mark.parametrize(
    ("name", "file", "records"),
    [("split", "class0/000.jpg", 48), ("segmentation", "masks/0.png", 24)],
)
def test_a_file_that_could_not_be_read_is_tried_again(
    name, file, records, sources, unbroken, tmp_path
):
    argv = command(name, tmp_path / "out", "--workers", 1, "--on-error", "skip")
    action = functools.partial(fail_then_die, tmp_path / ".out.shardsmith")
    strike = Strike(f"open .*({file}|provenance)", action=action, repeats=True)
    assert run(argv, cwd=sources, strike=strike).status < 0
    assert run(argv, cwd=sources).reused < records
    assert tree(tmp_path) == tree(unbroken(name, "--on-error", "skip"))


def test_changed_code(sources, tmp_path):
    stop_late(command("face", tmp_path / "out"), sources)
    copy = shutil.copytree(Path(shardsmith.__file__).parent, tmp_path / "code/shardsmith")
    with (copy / "formats/recordio/writer.py").open("a") as file:
        file.write("# edited\n")
    argv = [sys.executable, "-m", "shardsmith", *command("face", tmp_path / "out")]
    environment = {**os.environ, "PYTHONPATH": str(copy.parent)}
    printed = subprocess.check_output(argv, cwd=sources, env=environment, text=True)
    assert "48 records" in printed
    assert "resumed" not in printed


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["imagefolder", "imagenet"])
@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
def test_damaged_work(name, damage, sources, unbroken, tmp_path):
    argv = command(name, tmp_path / "out")
    stop_late(argv, sources)
    for kind in ("checkpoints", "dataset"):
        files = sorted(p for p in next(tmp_path.rglob(kind)).rglob("*") if p.is_file())
        damage(files[-1] if kind == "dataset" else files[0])
    (next(tmp_path.rglob("dataset")) / "stray" / "folder").mkdir(parents=True)
    assert run(argv, cwd=sources).status == 0
    assert tree(tmp_path) == tree(unbroken(name))


def test_work_abandoned_a_week_ago_is_deleted(sources, tmp_path):
    for name in ("old", "recent"):
        stop_late(command("split", tmp_path / name), sources)
    (tmp_path / ".other.shardsmith").mkdir()
    (tmp_path / ".other.shardsmith/notes.jpg").write_bytes(image(0))
    long_ago = time.time() - 8 * 24 * 3600
    for name in (".old.shardsmith", ".other.shardsmith"):
        os.utime(tmp_path / name, (long_ago, long_ago))
    run(command("split", tmp_path / "out"), cwd=sources)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == [".other.shardsmith", ".recent.shardsmith", "out"]


@pytest.mark.parametrize("change", [None, "the copy", "the source"])
def test_an_unpacked_source_is_reused_only_while_it_is_whole_and_the_same(change, tmp_path):
    def write(name):
        examples = [labelled(f"{name}{n}", 1) for n in range(3)]
        shard = write_shard(tmp_path / "records/train-00000-of-00001", examples)
        shard.write_bytes(gzip.compress(shard.read_bytes()))

    write(name := "a")
    argv = ["imagenet", "records", "out", "--num-classes", "1", "--train-shards", "1"]
    stop_late(argv, tmp_path)
    copy = tmp_path / ".out.shardsmith/unpacked/0"
    if change == "the copy":
        copy.write_bytes(copy.read_bytes()[::-1])
    elif change == "the source":
        write(name := "b")
    written = copy.stat().st_mtime_ns
    os.link(copy, tmp_path / "kept")
    assert run(argv, cwd=tmp_path).status == 0
    assert ((tmp_path / "kept").stat().st_mtime_ns == written) == (change is None)
    examples = read_examples(tmp_path / "out/train/train-00000-of-00001")
    assert examples == [labelled(f"{name}{n}", 1) for n in range(3)]
