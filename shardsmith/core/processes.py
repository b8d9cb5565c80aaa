"""Worker processes on this machine, each with a pipe of its own.

loky's and the standard library's pools send all results through one pipe. A worker that is killed
while it sends one, as happens when memory runs out, hangs them for good.
"""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing import connection
from typing import Any, NamedTuple, NoReturn

from shardsmith.core.errors import WorkerLostError
from shardsmith.core.progress import Advance
from shardsmith.core.worker import answer_to, ticker

ATTEMPTS = 3

# The open files that the parent and a task need, beside a pipe for each worker.
_SPARE_FILES = 64
# Their thread pools do not survive a fork.
_FRAMEWORKS = frozenset({"jax", "mxnet", "tensorflow", "torch"})
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1
_SECONDS_BETWEEN_TICKS = 0.04


class _Task(NamedTuple):
    number: int
    request: bytes
    attempt: int


class LocalWorkers:
    """An executor for `core.parallel`. It starts workers as needed, and replaces those that die."""

    def __init__(self, count: int, on_tick: Callable[[int, int], None]) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = count if files == resource.RLIM_INFINITY else max(1, files - _SPARE_FILES)
        self.capacity = min(count, allowed)
        self._on_tick = on_tick
        self._workers: dict[Any, _Worker] = {}  # by pipe
        self._tasks: dict[Any, _Task] = {}  # by the pipe of the worker that has it

    def submit(self, number: int, request: bytes, attempt: int = 1) -> None:
        pipe = next((pipe for pipe in self._workers if pipe not in self._tasks), None)
        if pipe is None:
            worker = _Worker()
            self._workers[pipe := worker.pipe] = worker
        self._tasks[pipe] = _Task(number, request, attempt)
        with contextlib.suppress(OSError):  # it is dead, which reading its pipe will show
            pipe.send_bytes(request)

    def answers(self, wait: bool) -> Iterator[tuple[int, bytes]]:
        for pipe in connection.wait(list(self._tasks), None if wait else 0):
            try:
                message = self._workers[pipe].pipe.recv_bytes()
            except (EOFError, OSError):
                self._workers.pop(pipe).kill()
                self._retry(self._tasks.pop(pipe))
                continue
            if message.isdigit():  # no pickle is
                self._on_tick(self._tasks[pipe].number, int(message))
            else:
                yield self._tasks.pop(pipe).number, message

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()

    def _retry(self, task: _Task) -> None:
        if task.attempt == ATTEMPTS:
            raise WorkerLostError(
                f"a worker process died {ATTEMPTS} times on the same task, most often for lack of "
                "memory. Run the command again with fewer workers: finished work is kept."
            )
        self.submit(task.number, task.request, task.attempt + 1)


class _Worker:
    """The parent's handle on one process."""

    def __init__(self) -> None:
        self.pipe, theirs = connection.Pipe()
        self._spawned: subprocess.Popen[bytes] | None = None
        with theirs:
            self._pid = self._fork(theirs) if can_fork() else self._spawn(theirs)

    def _fork(self, theirs: connection.Connection) -> int:
        parent = os.getpid()
        # A signal that met the child before it had its own handlers would run the parent's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            if (pid := os.fork()) == 0:
                self.pipe.close()
                _serve(theirs, parent)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return pid

    def _spawn(self, theirs: connection.Connection) -> int:
        # Unlike multiprocessing's spawn, this does not run the user's script again.
        self._spawned = subprocess.Popen(
            [sys.executable, "-m", __name__, str(theirs.fileno()), str(os.getpid())],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        return self._spawned.pid

    def kill(self) -> None:
        self.pipe.close()
        if self._spawned:
            self._spawned.kill()
            self._spawned.wait()
            return
        # A program that ignores SIGCHLD has its children reaped for it.
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def can_fork() -> bool:
    """A fork starts in milliseconds, a new interpreter in tenths of a second."""
    is_simple = threading.active_count() == 1 and _FRAMEWORKS.isdisjoint(sys.modules)
    return sys.platform == "linux" and is_simple


def _serve(pipe: connection.Connection, parent: int) -> NoReturn:
    """The life of a worker: answer requests until the parent kills it or dies."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
        while True:
            ticker.set(_tick_sender(pipe))
            pipe.send_bytes(answer_to(pipe.recv_bytes()))
    finally:
        os._exit(0)  # never return into the forked copy of the parent's stack


def _exit_after(parent: int) -> NoReturn:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def _tick_sender(pipe: connection.Connection) -> Advance:
    """Sends one task's progress in sums, since each message wakes the parent."""
    unsent, due = 0, time.monotonic() + _SECONDS_BETWEEN_TICKS

    def advance(weight: int) -> None:
        nonlocal unsent, due
        unsent += weight
        if unsent > 0 and (now := time.monotonic()) >= due:
            pipe.send_bytes(b"%d" % unsent)
            unsent, due = 0, now + _SECONDS_BETWEEN_TICKS

    return advance


if __name__ == "__main__":
    _serve(connection.Connection(int(sys.argv[1])), int(sys.argv[2]))
