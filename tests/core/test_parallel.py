import contextlib
import functools
import operator
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from shardsmith.core import parallel, processes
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
        "from shardsmith.core import parallel, processes, runtime\n"
        f"processes.can_fork = lambda: {can_fork}\n"
        "pool = parallel.Pool(runtime.Runtime(workers=2))\n"
        f"list(pool.map(exec, [{task!r}] * 2, [1, 1], 'test'))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    assert wait_until(lambda: not any(map(is_running, pids)), 20)


def _large_answer(marker):
    """The first time, it waits until the parent has stopped reading, and leaves its pid."""
    if marker is None:
        return b""
    if not marker.exists():
        wait_until(marker.with_suffix(".go").exists)
        marker.write_text(str(os.getpid()))
    return bytes(8 * 2**20)


def test_a_worker_that_is_killed_while_it_sends_a_result_is_replaced(tmp_path, monkeypatch):
    start_by("fork", monkeypatch)
    marker = tmp_path / "pid"
    results = mapped(_large_answer, [None, marker], 2)
    assert next(results) == b""
    marker.with_suffix(".go").touch()
    victim = psutil.Process(int(wait_until(lambda: marker.exists() and marker.read_text())))
    wait_until(lambda: victim.status() == psutil.STATUS_SLEEPING)  # on its full pipe
    victim.kill()
    assert list(results) == [bytes(8 * 2**20)]


def _slow_at_zero(task):
    number, size = task
    time.sleep(0 if number else 0.3)
    return number, bytes(size)


def test_large_results_do_not_pile_up_behind_a_slow_task_or_reader(monkeypatch):
    start_by("fork", monkeypatch)
    drawn = []
    tasks = (drawn.append(number) or (number, 4 * 2**20) for number in range(20))
    for taken, (number, _) in enumerate(mapped(_slow_at_zero, tasks, 20)):
        assert number == taken
        assert len(drawn) - taken <= 6


def _wait_for_or_make(task):
    path, makes = task
    return path.touch() if makes else wait_until(path.exists, 20)


def test_a_slow_task_does_not_hold_up_others_with_small_results(tmp_path, monkeypatch):
    start_by("fork", monkeypatch)
    tasks = [(tmp_path / "49", False), *((tmp_path / str(n), True) for n in range(50))]
    assert list(mapped(_wait_for_or_make, tasks, 51)) == [True, *[None] * 50]


def test_no_worker_waits_for_a_call_past_the_last_result(monkeypatch):
    start_by("fork", monkeypatch)
    results = mapped(CALL, [os.getpid] * 4, 4)
    assert not any(map(is_running, [next(results) for _ in range(4)]))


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
    assert sum(advances[:-1]) > 600 + 200  # a message carries all ticks since the last
