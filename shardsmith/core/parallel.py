"""The one parallel map: in this process, in local workers, or on a Dask cluster."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from shardsmith.core.errors import WorkerLostError
from shardsmith.core.progress import Advance, progress
from shardsmith.core.runtime import Runtime, usable_cpus

if TYPE_CHECKING:
    from shardsmith.core.cluster import Cluster
    from shardsmith.core.processes import Errand

T = TypeVar("T")
R = TypeVar("R")

# (task number, weight just done) and (task number, result), from an executor.
OnTick = Callable[[int, int], None]
Finished = Generator[tuple[int, Any], None, None]

ticker: contextvars.ContextVar[Advance | None] = contextvars.ContextVar("ticker", default=None)


def tick(weight: int) -> None:
    """Say, from inside a long task, that so much more of its weight is done."""
    if advance := ticker.get():
        advance(weight)


class Companion(Protocol):
    """Works in a thread beside a map."""

    def follow(self) -> None:
        """The map has got further."""

    def pause(self) -> None:
        """End the thread until the next `follow`: workers are forked only while there is none."""


class Pool:
    """Maps functions over tasks, as a `Runtime` says. Use it in a ``with`` block."""

    def __init__(self, runtime: Runtime | None = None) -> None:
        self.runtime = runtime or Runtime.parse({"quiet": True})
        self.workers = self.runtime.workers or usable_cpus()
        self._cluster: Cluster | None = None
        self._errand: Errand | None = None
        self._may_begin = False

    def __enter__(self) -> "Pool":
        if self.runtime.scheduler:
            from shardsmith.core.cluster import Cluster

            self._cluster = Cluster(self.runtime.scheduler)
        self._may_begin = self.is_local and self.workers > 1
        return self

    def __exit__(self, *_: object) -> None:
        self._may_begin = False
        if self._errand:
            self._errand.end()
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
        companion: Companion | None = None,
    ) -> Generator[R, None, None]:
        """Results in task order. Tasks are drawn lazily, one for each weight.

        A task may run twice, if its worker dies, and any path in it must be absolute.
        Closing the generator stops the work.
        """
        return self.map_numbered(function, enumerate(tasks), weights, title, unit, companion)

    def map_numbered(
        self,
        function: Callable[[T], R],
        tasks: Iterator[tuple[int, T]],
        weights: Sequence[int],
        title: str,
        unit: str = "B",
        companion: Companion | None = None,
    ) -> Generator[R, None, None]:
        """The same, but tasks begin in the order given, and their numbers order the results."""
        ticked = [0] * len(weights)
        early: dict[int, R] = {}
        due = 0
        with progress(title, sum(weights), unit, self.runtime.quiet) as advance:

            def on_tick(number: int, weight: int) -> None:
                weight = min(weight, weights[number] - ticked[number])
                ticked[number] += weight
                advance(weight)
                if companion:
                    companion.follow()

            finished = self._execute(function, tasks, len(weights), on_tick, companion)
            with contextlib.closing(finished):
                for number, result in finished:
                    on_tick(number, weights[number])
                    early[number] = result
                    while due in early:
                        yield early.pop(due)
                        due += 1

    def begin(self, function: Callable[[T], object], task: T) -> bool:
        """Start on a task beside all other work, for `result_of`. Only one, and only locally."""
        if not self._may_begin:
            return False
        from shardsmith.core.processes import Errand, can_fork

        if not can_fork():
            return False
        self._may_begin, self._errand = False, Errand(function, task)
        return True

    def result_of(self, function: Callable[[T], R], task: T, weight: int, title: str) -> R:
        """Of one task: from the process that has begun it, if any has and it lives."""
        if self._errand and self._errand.request == (function, task):
            with contextlib.suppress(WorkerLostError):
                return cast(R, self._errand.result())
        (result,) = self.map(function, [task], [weight], title)
        return result

    def _execute(
        self,
        function: Callable[[T], R],
        tasks: Iterator[tuple[int, T]],
        count: int,
        on_tick: OnTick,
        companion: Companion | None,
    ) -> Finished:
        if self._cluster:
            return self._cluster.execute(function, tasks)
        if min(self.workers, count) <= 1:
            return _in_this_process(function, tasks, on_tick)
        from shardsmith.core.processes import in_workers

        pause = companion.pause if companion else lambda: None
        return in_workers(function, tasks, min(self.workers, count), on_tick, pause)


def _in_this_process(
    function: Callable[[T], R], tasks: Iterator[tuple[int, T]], on_tick: OnTick
) -> Finished:
    for number, task in tasks:
        token = ticker.set(functools.partial(on_tick, number))
        try:
            result = function(task)
        finally:
            ticker.reset(token)
        yield number, result
