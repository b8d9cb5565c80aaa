"""Commands whose standard streams are closed or broken, or whose disk is full."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from shardsmith.cli.main import main

needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cat", "dog"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("L", (8, 8), ord(name[0])).save(f"photos/{name}/0.png")
    assert (
        main(["split", "photos", "out", "--format", "tfrecord", "--no-shuffle", "--workers=1"]) == 0
    )
    return tmp_path / "out"


def shell(line, **how):
    command = ["sh", "-c", f'"$0" -m shardsmith {line}', sys.executable]
    return subprocess.run(command, **{"stdout": -1, "stderr": -1, **how}, text=True, check=False)


@pytest.mark.parametrize(
    "streams", [">&-", "2>&-", "<&- >&- 2>&-", pytest.param("2>/dev/full", marks=needs_dev_full)]
)
def test_a_build_needs_no_standard_stream(streams, dataset):
    done = shell(f"split photos again --format tfrecord --no-shuffle {streams}")
    assert (done.returncode, done.stderr) == (0, "")
    assert Path("again/manifest.json").read_bytes() == (dataset / "manifest.json").read_bytes()


@pytest.mark.parametrize("streams", ["2>&-", pytest.param("2>/dev/full", marks=needs_dev_full)])
def test_an_error_that_cannot_be_told_keeps_its_status_and_stays_out_of_the_output(streams):
    done = shell(f"fase {streams}")
    assert (done.returncode, done.stdout) == (2, "")


@needs_dev_full
@pytest.mark.parametrize("line", ["inspect out --json", "--help", "cache --help"])
def test_a_full_standard_output_is_named(line, dataset):
    done = shell(f"{line} >/dev/full")
    assert (done.returncode, done.stderr) == (
        1,
        "error: standard output: No space left on device.\n",
    )


def test_a_reader_that_has_left_costs_no_file(dataset):
    reading, writing = os.pipe()
    os.close(reading)
    done = shell("validate out --json found.json", stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, "")
    assert json.loads(Path("found.json").read_text())["ok"]


def test_findings_may_go_to_standard_output(dataset):
    assert shell("validate out --junit /dev/stdout >log").returncode == 0
    summary, _, findings = Path("log").read_text().partition("<testsuites")
    assert "out" in summary
    assert findings.strip().endswith("</testsuites>")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("validate out --json new/found.json", "new/found.json"),
        ("validate out --json old.json", "old.json"),
        ("validate out --junit junit.xml", "junit.xml"),
        ("inspect out --extract 2 look", "look/train_000000_label0.png"),
        ("report out --out page.html", "page.html"),
    ],
)
def test_a_full_disk_is_named_and_leaves_no_file(line, named, dataset, tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    assert shell("validate out --quick --json old.json").returncode == 0
    before = files()
    done = shell(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: {named}: could not be written (File too large).")
    assert files() == before
