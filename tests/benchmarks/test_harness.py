import sys

import pytest

from benchmarks.floors.plain import size_of, write_all
from benchmarks.harness.bench import ROLES, Bench
from benchmarks.harness.results import MB, BenchError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs /proc")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, tmp_path / "scratch", None, 1, 1, frozenset(ROLES))


def test_a_workers_memory_and_reads_count_and_the_benchmarks_own_do_not(bench):
    ballast = b"x" * 200 * MB
    worker = "import os; os.wait() if os.fork() else open('/dev/zero', 'rb').read(60_000_000)"
    cost = bench.measure([sys.executable, "-c", worker])
    assert 60 * MB < cost.peak_bytes < len(ballast)
    assert 60 * MB < cost.read_bytes < 70 * MB


def test_a_side_that_fails_gives_no_figure(bench):
    with pytest.raises(BenchError, match="ended with 1:\nbroken"):
        bench.measure([sys.executable, "-c", "raise SystemExit('broken')"])


def test_free_memory_is_really_touched(bench):
    touch = "from benchmarks.harness.memory import touch_free; touch_free(100_000_000)"
    assert 100 * MB < bench.measure([sys.executable, "-c", touch]).peak_bytes < 140 * MB


def test_the_floor_writes_every_byte(tmp_path):
    write_all(tmp_path / "out", 9_000_001, 2)
    assert size_of(tmp_path / "out") == 9_000_001
