import contextlib
import functools
import operator
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from shardsmith.core import parallel, processes, worker
from shardsmith.core.errors import DataError, WorkerLostError
from shardsmith.core.hashing import file_digest
from shardsmith.core.parallel import Pool, tick
from shardsmith.core.runtime import Runtime
from tests.support.launcher import is_running, wait_until

CALL = operator.methodcaller("__call__")


def mapped(function, tasks, count, workers=2):
    return Pool(Runtime(workers=workers, quiet=True)).map(function, tasks, [1] * count, "test")


def start_by(way, monkeypatch):
    """Whatever ran before: Dask leaves idle threads behind, which would rule out forking."""
    if way == "fork" and sys.platform != "linux":
        pytest.skip("workers are forked only on Linux")
    monkeypatch.setattr(processes, "can_fork", lambda: way == "fork")


@pytest.fixture(params=["fork", "spawn"])
def _each_start(request, monkeypatch):
    start_by(request.param, monkeypatch)


@pytest.mark.usefixtures("_each_start")
def test_results_keep_task_order_and_no_worker_is_left():
    tasks = [functools.partial(time.sleep, 0.1), *[os.getpid] * 5]
    first, *pids = mapped(CALL, tasks, 6)
    assert first is None
    assert os.getpid() not in pids
    assert not any(map(is_running, pids))


def test_tasks_are_drawn_lazily():
    tasks = iter(range(100))
    results = mapped(abs, tasks, 100, workers=1)
    assert next(results) == 0
    results.close()
    assert next(tasks) == 1


@pytest.mark.usefixtures("_each_start")
def test_an_expected_fault_arrives_as_it_is_and_stops_the_rest(tmp_path):
    tasks = [functools.partial(time.sleep, 600), functools.partial(file_digest, tmp_path / "gone")]
    with pytest.raises(DataError, match="gone: cannot be read"):
        list(mapped(CALL, tasks, 2))


def test_a_bug_arrives_with_its_traceback():
    with pytest.raises(RuntimeError, match=r"(?s)in a worker.*ValueError"):
        list(mapped(int, ["1", "x"], 2))


def test_a_result_that_cannot_be_sent_is_not_taken_for_a_death():
    with pytest.raises(RuntimeError, match="pickle"):
        list(mapped(memoryview, [b"a", b"b"], 2))


def test_deaths_are_bounded():
    with pytest.raises(WorkerLostError, match="died 3 times"):
        list(mapped(signal.raise_signal, [signal.SIGKILL] * 2, 2))


@pytest.mark.parametrize("can_fork", [False, sys.platform == "linux"])
def test_busy_workers_die_with_their_parent(can_fork):
    task = "import os, time; os.write(1, b'%d\\n' % os.getpid()); time.sleep(600)"
    script = (
        "from shardsmith.core import processes\n"
        f"processes.can_fork = lambda: {can_fork}\n"
        f"list(processes.in_workers(exec, enumerate([{task!r}] * 2), 2, print))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    assert wait_until(lambda: not any(map(is_running, pids)), 20)


@pytest.fixture
def pool(monkeypatch):
    start_by("fork", monkeypatch)
    with Pool(Runtime(workers=2, quiet=True)) as entered:
        yield entered


def test_a_task_that_was_begun_is_not_done_again(pool):
    assert pool.begin(CALL, os.getpid)
    assert not pool.begin(CALL, os.getppid)
    pid = pool.result_of(CALL, os.getpid, 1, "test")
    assert pid == pool.result_of(CALL, os.getpid, 1, "test") != os.getpid()
    assert not is_running(pid)
    assert pool.result_of(CALL, os.getppid, 1, "test") == os.getppid()


def die_unless_in(pid):
    return "done" if os.getpid() == pid else signal.raise_signal(signal.SIGKILL)


def test_a_begun_task_whose_worker_dies_is_done_again(pool):
    assert pool.begin(die_unless_in, os.getpid())
    assert pool.result_of(die_unless_in, os.getpid(), 1, "test") == "done"


def test_the_fault_of_a_begun_task_arrives_with_its_result(pool, tmp_path):
    assert pool.begin(file_digest, tmp_path / "gone")
    with pytest.raises(DataError, match="gone: cannot be read"):
        pool.result_of(file_digest, tmp_path / "gone", 1, "test")


def test_a_begun_task_ends_with_its_pool(pool):
    before = set(psutil.Process().children())
    assert pool.begin(time.sleep, 600)
    (worker,) = set(psutil.Process().children()) - before
    pool.__exit__()
    assert not is_running(worker.pid)


def test_nothing_is_begun_with_one_worker_or_outside_a_with_block(monkeypatch):
    start_by("fork", monkeypatch)
    assert not Pool(Runtime(workers=2)).begin(abs, 1)
    with Pool(Runtime(workers=1)) as alone:
        assert not alone.begin(abs, 1)


def test_a_companion_follows_each_result_and_pauses_before_each_worker():
    calls = []
    companion = SimpleNamespace(follow=lambda: calls.append("f"), pause=lambda: calls.append("p"))
    pool = Pool(Runtime(workers=2, quiet=True))
    assert list(pool.map(abs, [-1, -2, -3], [1] * 3, "test", "B", companion)) == [1, 2, 3]
    assert "".join(calls) == "ppfff"


def _tick_often(_):
    for _ in range(3):
        time.sleep(0.05)
        for _ in range(100):
            tick(1)


@pytest.mark.usefixtures("_each_start")
def test_a_long_task_reports_progress_but_not_every_tick(monkeypatch):
    advances = []
    monkeypatch.setattr(parallel, "progress", lambda *_: contextlib.nullcontext(advances.append))
    list(Pool(Runtime(workers=2)).map(_tick_often, range(3), [300] * 3, "test"))
    assert sum(advances) == 900
    assert 3 * 3 <= len(advances) < 300


def test_a_message_carries_all_ticks_since_the_last(monkeypatch):
    clock, sent = iter([0, 0.01, 0.02, 1, 1.01, 2]), []
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    advance = worker._gathering_ticks(SimpleNamespace(send=sent.append))
    for weight in (1, 2, 4, 8, 16):
        advance(weight)
    assert sent == [("tick", 7), ("tick", 24)]
