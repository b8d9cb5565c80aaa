"""The parent's side of the local workers.

Each worker has a pipe of its own. The standard library's pools share one, so a worker that is
killed while it sends a result hangs them, and they cannot say which task to try again.
"""

import contextlib
import itertools
import os
import resource
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from shardsmith.core import worker
from shardsmith.core.errors import WorkerLostError
from shardsmith.core.parallel import Finished, OnTick

ATTEMPTS = 3

# The open files that the parent and a task need, beside a pipe for each worker.
_SPARE_FILES = 64

# Their thread pools do not survive a fork.
_FRAMEWORKS = frozenset({"jax", "mxnet", "tensorflow", "torch"})


class _Worker:
    """One process, and the task that it holds."""

    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        self.task: tuple[int, Any] = (-1, None)
        self._process: subprocess.Popen[bytes] | None = None
        with theirs:
            self.pid = self._fork(theirs) if can_fork() else self._spawn(theirs)

    def _fork(self, theirs: Connection) -> int:
        parent = os.getpid()
        # A signal that met the child before it had its own handlers would run the parent's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, worker.STOP_SIGNALS)
        try:
            if (pid := os.fork()) == 0:
                self.pipe.close()
                worker.serve(theirs, parent)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pid

    def _spawn(self, theirs: Connection) -> int:
        # Unlike multiprocessing's spawn, this does not run the user's script again.
        self._process = subprocess.Popen(
            [sys.executable, "-m", worker.__name__, str(theirs.fileno()), str(os.getpid())],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        return self._process.pid

    def give(self, function: Callable[[Any], Any], task: tuple[int, Any]) -> None:
        self.task = task
        try:
            self.pipe.send_bytes(worker.request_for(function, task[1]))
        except OSError:
            return  # It is dead. Reading its pipe says so.

    def end(self) -> None:
        self.pipe.close()
        if self._process:
            self._process.kill()
            self._process.wait()
            return
        # A program that ignores SIGCHLD has its children reaped for it.
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)


class Errand:
    """One task in a process of its own, while its caller does other things."""

    def __init__(self, function: Callable[[Any], Any], task: Any) -> None:
        self.request = (function, task)
        self._message: tuple[str, Any] = ("tick", None)
        self._worker: _Worker | None = _Worker()
        self._worker.give(function, (0, task))

    def result(self) -> Any:
        while self._worker and self._message[0] == "tick":
            self._message = _receive(self._worker.pipe)
        self.end()
        kind, value = self._message
        if kind != "result":
            raise value if kind == "error" else WorkerLostError("a worker process died.")
        return value

    def end(self) -> None:
        ended, self._worker = self._worker, None
        if ended:
            ended.end()


def in_workers(
    function: Callable[[Any], Any],
    tasks: Iterator[tuple[int, Any]],
    count: int,
    on_tick: OnTick,
    before_each_start: Callable[[], None] = lambda: None,
) -> Finished:
    """Run numbered tasks in ``count`` processes, none of which outlives the generator."""
    busy: dict[Any, _Worker] = {}
    deaths: Counter[int] = Counter()

    def start(task: tuple[int, Any]) -> None:
        before_each_start()
        fresh = _Worker()
        busy[fresh.pipe] = fresh
        fresh.give(function, task)

    try:
        for task in itertools.islice(tasks, _within_file_limit(count)):
            start(task)
        while busy:
            for pipe in wait(list(busy)):
                number = busy[pipe].task[0]
                kind, value = _receive(busy[pipe].pipe)
                if kind == "tick":
                    on_tick(number, value)
                elif kind == "error":
                    raise value
                elif kind == "dead":
                    dead = busy.pop(pipe)
                    dead.end()
                    _count_death(deaths, number)
                    start(dead.task)
                else:
                    if (following := next(tasks, None)) is None:
                        busy.pop(pipe).end()
                    else:
                        busy[pipe].give(function, following)
                    yield number, value
    finally:
        for each in busy.values():
            each.end()


def _within_file_limit(count: int) -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return count if limit == resource.RLIM_INFINITY else max(1, min(count, limit - _SPARE_FILES))


def _receive(pipe: Connection) -> tuple[str, Any]:
    try:
        message: tuple[str, Any] = pipe.recv()
    except (EOFError, OSError):
        return "dead", None
    return message


def _count_death(deaths: Counter[int], number: int) -> None:
    deaths[number] += 1
    if deaths[number] >= ATTEMPTS:
        raise WorkerLostError(
            f"a worker process died {ATTEMPTS} times on the same task, most often for lack of "
            "memory. Run the command again with fewer workers: finished work is kept."
        )


def can_fork() -> bool:
    """A fork starts in milliseconds, a new interpreter in tenths of a second."""
    is_simple = threading.active_count() == 1 and _FRAMEWORKS.isdisjoint(sys.modules)
    return sys.platform == "linux" and is_simple
