"""The one parallel map: in this process, in local workers, or on a Dask cluster."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from shardsmith.core.progress import progress
from shardsmith.core.runtime import Runtime, usable_cpus
from shardsmith.core.worker import request_for, result_in, ticker

if TYPE_CHECKING:
    from shardsmith.core.cluster import Cluster

T = TypeVar("T")
R = TypeVar("R")

# Takes a task's number, and how much more of its weight is done.
OnTick = Callable[[int, int], None]

# Small results may pile up to this much behind a slow task, so that the other workers keep busy.
_WAITING_BYTES = 8 * 2**20


def tick(weight: int) -> None:
    """Advance the progress bar from inside a long task, by so much of the task's weight."""
    if advance := ticker.get():
        advance(weight)


class Executor(Protocol):
    """Runs the tasks of one map elsewhere. `core.worker` makes and reads the bytes."""

    @property
    def capacity(self) -> int:
        """How many tasks it should hold at once."""

    def submit(self, number: int, request: bytes) -> None:
        """Start a task."""

    def answers(self, wait: bool) -> Iterator[tuple[int, bytes]]:
        """The number and answer of each task that has finished since the last call.

        With ``wait``, it blocks until there is news, which need not be an answer.
        """


class Pool:
    """Maps functions over tasks, as a `Runtime` says. Use it in a ``with`` block."""

    def __init__(self, runtime: Runtime | None = None) -> None:
        self.runtime = runtime or Runtime.parse({"quiet": True})
        self.workers = self.runtime.workers or usable_cpus()
        self._cluster: Cluster | None = None

    def __enter__(self) -> "Pool":
        if self.runtime.scheduler:
            from shardsmith.core.cluster import Cluster

            self._cluster = Cluster(self.runtime.scheduler)
        return self

    def __exit__(self, *_: object) -> None:
        if self._cluster:
            self._cluster.close()

    @property
    def is_local(self) -> bool:
        return self._cluster is None

    def require_visible(self, paths: Iterable[Path]) -> None:
        """Refuse a cluster whose workers do not see these paths as this process does."""
        if self._cluster:
            self._cluster.require_visible(list(paths))

    def map(
        self,
        function: Callable[[T], R],
        tasks: Iterable[T],
        weights: Sequence[int],
        title: str,
        unit: str = "B",
    ) -> Generator[R, None, None]:
        """Yield ``function(task)`` for each task, in order.

        ``weights`` gives each task's share of the progress bar, in ``unit``. Tasks are drawn only
        as results are taken, so memory holds about two results a worker, however many there are.
        A task may run twice, if its worker dies, and any path in it must be absolute. Closing the
        generator stops the work.
        """
        ticked = [0] * len(weights)
        with progress(title, sum(weights), unit, self.runtime.quiet) as advance:

            def on_tick(number: int, weight: int) -> None:
                weight = min(weight, weights[number] - ticked[number])
                ticked[number] += weight
                advance(weight)

            def on_done(number: int) -> None:
                on_tick(number, weights[number])

            if executor := self._executor(len(weights), on_tick):
                requests = (request_for(function, task) for task in tasks)
                yield from _in_order(executor, requests, on_done)
                return
            for number, task in enumerate(tasks):
                result = _call_here(function, task, functools.partial(on_tick, number))
                on_done(number)
                yield result

    def _executor(
        self, task_count: int, on_tick: OnTick
    ) -> contextlib.AbstractContextManager[Executor] | None:
        """The workers for this many tasks, or None if this process may as well do them itself."""
        if self._cluster:
            return self._cluster.executor()
        if min(self.workers, task_count) <= 1:
            return None
        from shardsmith.core.processes import LocalWorkers

        return contextlib.closing(LocalWorkers(self.workers, on_tick))


def _call_here(function: Callable[[T], R], task: T, advance: Callable[[int], None]) -> R:
    token = ticker.set(advance)
    try:
        return function(task)
    finally:
        ticker.reset(token)


def _in_order(
    opened: contextlib.AbstractContextManager[Executor],
    requests: Iterator[bytes],
    on_done: Callable[[int], None],
) -> Iterator[Any]:
    """Keep an executor busy, but never far ahead of whoever takes the results."""
    waiting: dict[int, tuple[Any, int]] = {}  # by task number: its result, and the answer's size
    submitted = due = running = waiting_bytes = 0
    request = next(requests, None)
    with opened as executor:
        while request is not None or running:
            has_room = len(waiting) <= executor.capacity or waiting_bytes < _WAITING_BYTES
            while request is not None and has_room and running < executor.capacity:
                executor.submit(submitted, request)
                submitted, running, request = submitted + 1, running + 1, next(requests, None)
            if due in waiting:
                waiting_bytes -= waiting[due][1]
                yield waiting.pop(due)[0]
                due += 1
            for number, answer in executor.answers(wait=bool(running) and due not in waiting):
                waiting[number] = result_in(answer), len(answer)
                running, waiting_bytes = running - 1, waiting_bytes + len(answer)
                on_done(number)
    # The workers are gone by now, even if the caller never asks past the last result.
    for number in range(due, submitted):
        yield waiting.pop(number)[0]
