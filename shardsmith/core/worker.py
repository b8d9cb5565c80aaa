"""The life of one local worker: take a task, send the result, die with the parent."""

import ctypes
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from shardsmith.core.errors import ShardsmithError
from shardsmith.core.heap import keep_freed_memory
from shardsmith.core.parallel import ticker
from shardsmith.core.progress import Advance

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_PR_SET_PDEATHSIG = 1
_SECONDS_BETWEEN_TICKS = 0.04


def serve(pipe: Connection, parent: int) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        _die_with(parent)
        keep_freed_memory()
        while True:
            ticker.set(_gathering_ticks(pipe))
            pipe.send_bytes(answer(pipe.recv_bytes()))
    finally:
        os._exit(0)  # never return into the forked copy of the parent's stack


def _gathering_ticks(pipe: Connection) -> Advance:
    """For one task, whose result stands for any that are left. Each message wakes the parent."""
    unsent, due = 0, time.monotonic() + _SECONDS_BETWEEN_TICKS

    def advance(weight: int) -> None:
        nonlocal unsent, due
        unsent += weight
        if (now := time.monotonic()) >= due:
            pipe.send(("tick", unsent))
            unsent, due = 0, now + _SECONDS_BETWEEN_TICKS

    return advance


def request_for(function: Callable[[Any], Any], task: Any) -> bytes:
    return pickle.dumps((function, task), pickle.HIGHEST_PROTOCOL)


def answer(request: bytes) -> bytes:
    """A pickle of ("result", what the task gave) or of ("error", what to raise in the parent)."""
    try:
        function, task = pickle.loads(request)
        del request
        return pickle.dumps(("result", function(task)), pickle.HIGHEST_PROTOCOL)
    except (ShardsmithError, OSError, MemoryError) as error:
        return pickle.dumps(("error", error))
    except Exception:
        return pickle.dumps(("error", RuntimeError(f"in a worker:\n{traceback.format_exc()}")))


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: int) -> NoReturn:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
