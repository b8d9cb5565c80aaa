"""A build keeps no Python object for each client, class or file, and no needless copy."""

import re
import subprocess
import sys
import tracemalloc

import pytest

from shardsmith.cli.main import main
from shardsmith.core import sequences
from shardsmith.engine import seal, tasks
from shardsmith.sidecars import manifest
from tests.support.plain_cifar import write_cifar
from tests.support.small_builds import image, write_faces

RECORDS = 2000
# A million clients may have 225 bytes each, once the modules are loaded.
BYTES_EACH = 150

LINES = {
    "indices": "split --format indices --partition by-class --clients {}",
    "clients": "split --clients {}",
    "face": f"face --identities {RECORDS} --min-images 1 --pool all --clients {{}}",
    "small files": "split --format tfrecord --max-per-file {1}",
}


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_many_take_little_more_than_few(line, tmp_path, monkeypatch):
    """Every buffer is shrunk, so that two thousand show what a million would."""
    monkeypatch.setattr(sequences, "_BATCH_WEIGHT", 64)
    monkeypatch.setattr(manifest, "_LARGE_BYTES", 0)
    for name, value in {"PARTS_PER_TASK": 64, "_MANY_FILES": 10, "BATCH_BYTES": 50_000}.items():
        monkeypatch.setattr(tasks, name, value)
    monkeypatch.setattr(seal, "sync_tree", lambda *_: None)  # which would wait for other tests
    monkeypatch.setattr(sys, "intern", str)  # pathlib has that table rebuilt now and then
    payload = image(0, "PNG", side=1)
    write_faces(tmp_path / "faces", range(RECORDS), lambda _: payload)

    def peak(count):
        command, *flags = line.format(count, RECORDS // count).split()
        tracemalloc.start()
        try:
            assert (
                main([command, f"{tmp_path}/faces", f"{tmp_path}/out", "--workers=1", *flags]) == 0
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)  # loads the modules
    few = peak(100)
    assert max(peak(RECORDS), peak(100)) - few < BYTES_EACH * RECORDS  # the second replaces many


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
