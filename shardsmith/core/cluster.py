"""The parallel map on a dask.distributed cluster whose workers share the file system."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import logging
import pickle
import queue
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from shardsmith.core.errors import MissingExtraError, ShardsmithError, WorkerLostError, bullets
from shardsmith.core.progress import log
from shardsmith.core.worker import UNFIT, Call, View, answer_if_fit, differences

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 600  # a batch queue may be slow to start it
# For a silent scheduler to answer, or for a new worker once all are gone.
PATIENCE_SECONDS = 60

_POLL_SECONDS = 0.5
_TASKS_PER_THREAD = 2
_TIMEOUTS = (TimeoutError, asyncio.TimeoutError)  # one class only from Python 3.11
_LOST = (OSError, RuntimeError, asyncio.CancelledError, concurrent.futures.CancelledError)
_RERUN = "then run this again: finished work is kept."


class Cluster:
    """A connection to a scheduler whose workers run this very code."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._client = _connect(address)
        self._paths: list[Path] = []
        try:
            self.await_threads(FIRST_WORKER_SECONDS)
            self.require_visible([])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with contextlib.suppress(*_LOST, *_TIMEOUTS):
            self._client.close(timeout=CONNECT_SECONDS)

    def require_visible(self, paths: list[Path]) -> None:
        """Check the workers that are there now. Any that joins checks itself, at its first task."""
        self._paths += [path.absolute() for path in paths]
        self._view = View.of(self._paths)
        self._require_fit()

    @contextlib.contextmanager
    def executor(self) -> Iterator["_DaskExecutor"]:
        """An executor for `core.parallel`, for one map."""
        executor = _DaskExecutor(self)
        try:
            yield executor
        except (GeneratorExit, OSError, ShardsmithError) as error:
            # Dask cannot stop a running task, and the caller is about to delete what it writes to.
            if not isinstance(error, WorkerLostError):
                _await_all(list(executor.numbers))
            raise
        finally:
            for future in executor.numbers:
                future.release()

    def submit(self, request: bytes, when_done: Callable[[Any], None]) -> Any:
        call = pickle.dumps(Call(answer_if_fit, (self._view, request)))
        with self._talking():
            future = self._client.submit(pickle.loads, call, pure=False)
            future.add_done_callback(when_done)
        return future

    def answer_of(self, future: Any) -> bytes:
        if (answer := self._fetch(future)) == UNFIT:
            self._require_fit()
            raise WorkerLostError(
                f"a Dask worker with other code or files joined. Stop it, {_RERUN}"
            )
        return answer

    def _fetch(self, future: Any) -> bytes:
        from distributed import KilledWorker

        seconds = 4 * _POLL_SECONDS
        with self._talking():
            while True:
                try:
                    return bytes(future.result(timeout=seconds))
                except _TIMEOUTS:  # it is large, or it was lost with its worker and is being redone
                    self.await_threads(PATIENCE_SECONDS)
                    seconds *= 2
                except (AttributeError, ImportError, TypeError):  # it could not even be unpickled
                    return UNFIT
                except KilledWorker:
                    raise WorkerLostError(
                        "Dask workers kept dying on the same task, most often for lack of memory. "
                        f"Give each more, or fewer threads, {_RERUN}"
                    ) from None

    def _require_fit(self) -> None:
        call = pickle.dumps(Call(differences, (self._view,)))
        with self._talking():
            replies = self._client.run(pickle.loads, call, on_error="return")
        faults = [f"{name} {fault}" for name in sorted(replies) for fault in _faults(replies[name])]
        if faults:
            raise WorkerLostError(
                f"{self._address}: every worker needs this same shardsmith and Pillow, and the "
                f"same file system at the same paths. Mend and restart these:{bullets(faults)}"
            )

    def await_threads(self, patience: float) -> int:
        """How many tasks the workers can run at once, as soon as there is a worker."""
        deadline = time.monotonic() + patience
        for attempt in itertools.count():
            with self._talking():
                threads: int = sum(
                    self._client.nthreads(callback_timeout=PATIENCE_SECONDS).values()
                )
            if threads:
                return threads
            if time.monotonic() >= deadline:
                break
            if not attempt:
                log.warning("%s: has no workers. Waiting up to %d s.", self._address, patience)
            time.sleep(_POLL_SECONDS)
        raise WorkerLostError(
            f"{self._address}: has had no workers for {patience:g} s. "
            f"Start some with `dask worker`, {_RERUN}"
        )

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        """Turn the many ways in which a client says that its scheduler is gone into one."""
        try:
            yield
        except ShardsmithError:
            raise
        except BaseException as error:
            is_down = isinstance(error, Exception) and self._client.status != "running"
            if not (is_down or isinstance(error, _LOST + _TIMEOUTS)):
                raise
            raise WorkerLostError(
                f"{self._address}: the Dask scheduler no longer answers. Restart it, {_RERUN}"
            ) from error


class _DaskExecutor:
    """The futures of one map."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.numbers: dict[Any, int] = {}
        self._count_threads()

    def submit(self, number: int, request: bytes) -> None:
        self.numbers[self._cluster.submit(request, self._done.put)] = number

    def answers(self, wait: bool) -> Iterator[tuple[int, bytes]]:
        if wait:
            self._count_threads()
        with contextlib.suppress(queue.Empty):
            while True:
                future = self._done.get(wait, _POLL_SECONDS)
                wait = False
                yield self.numbers.pop(future), self._cluster.answer_of(future)

    def _count_threads(self) -> None:
        """Workers come and go."""
        self.capacity = _TASKS_PER_THREAD * self._cluster.await_threads(PATIENCE_SECONDS)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise MissingExtraError.of("dask.distributed", "dask") from None
    client_of: Any = distributed.Client
    for name in ("distributed", "distributed.client"):  # they log a traceback for every fault
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        return client_of(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, *_TIMEOUTS) as error:
        raise ShardsmithError(
            f"{address}: no Dask scheduler answers ({error}). "
            "Start one with `dask scheduler`, or correct the address."
        ) from None


def _await_all(futures: list[Any]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not all(future.done() for future in futures) and time.monotonic() < deadline:
        time.sleep(0.02)


def _faults(reply: Any) -> tuple[str, ...]:
    if isinstance(reply, OSError):  # it has just died, and its tasks will go to others
        return ()
    if isinstance(reply, ModuleNotFoundError) and reply.name in ("shardsmith", "shardsmith.core"):
        return ("has no shardsmith installed",)
    if isinstance(reply, BaseException):
        return (f"runs other code ({type(reply).__name__}: {reply})",)
    return tuple(reply)
