"""A build's memory does not grow with the payload, and only a little with each client or file."""

import re
import subprocess
import sys
import tracemalloc

import pytest

from shardsmith.cli.main import main
from tests.support.plain_cifar import write_cifar
from tests.support.small_builds import image, write_faces

RECORDS = 400
# What the manual allows for a client, with its shard and the shard's index.
BYTES_EACH = 4000

LINES = {
    "indices": "split --format indices --partition by-class --clients {}",
    "clients": "split --clients {}",
    "face": f"face --identities {RECORDS} --min-images 1 --pool all --clients {{}}",
    "small files": "split --format tfrecord --max-per-file {1}",
}


def traced_peak(command, source, out, *flags):
    tracemalloc.start()
    try:
        assert main([command, str(source), str(out), "--workers=1", *flags]) == 0
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_a_client_or_a_file_takes_a_few_kilobytes(line, tmp_path, monkeypatch):
    monkeypatch.setattr("shardsmith.engine.finalize.sync_tree", lambda *_: None)  # which is slow
    monkeypatch.setattr(sys, "intern", str)  # pathlib has that table rebuilt now and then
    payload = image(0, "PNG", side=1)
    write_faces(tmp_path / "faces", range(RECORDS), lambda _: payload)

    def peak(count):
        command, *flags = line.format(count, RECORDS // count).split()
        return traced_peak(command, tmp_path / "faces", tmp_path / "out", *flags)

    for count in (8, 10):  # loads the modules, also those that replace a dataset
        peak(count)
    few = peak(10)
    assert max(peak(RECORDS), peak(10)) - few < BYTES_EACH * RECORDS  # the second replaces many


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    """Sources of so many records of a mebibyte each."""
    folder = tmp_path_factory.mktemp("heavy")
    for records in (1, 20, 200):
        write_faces(folder / f"{records}", [0] * records, lambda n: image(n) + bytes(2**20))
    return folder


@pytest.mark.parametrize("kind", ["recordio", "tfrecord", "webdataset", "folder"])
def test_ten_times_the_payload_takes_no_more_memory(kind, heavy, tmp_path):
    flags = [f"--format={kind}", "--batch-bytes=1MB"]

    def peak(records):
        return traced_peak("split", heavy / f"{records}", tmp_path / "out", *flags)

    peak(1)  # loads the modules
    assert peak(200) - peak(20) < 2**22  # of 180 MiB more; 20 fill every buffer


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_pickled_cifar_batch_is_held_only_twice(tmp_path):
    code = (
        "import sys; from shardsmith.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "print(open('/proc/self/status').read())"
    )

    def peak(count):
        source = write_cifar(tmp_path / str(count), 100, "python", count).folder
        line = ["split", source, tmp_path / f"out{count}", "--format=indices", "--workers=1"]
        status = subprocess.check_output([sys.executable, "-c", code, *line], text=True)
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])

    assert peak(10_000) - peak(100) < 2.5 * 10_000 * 3072
