"""The parallel map on a dask.distributed cluster whose workers share the file system."""

import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from shardsmith.core.errors import (
    MissingExtraError,
    ShardsmithError,
    WorkerLostError,
    bullets,
)
from shardsmith.core.parallel import Finished

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 600  # a batch queue may be slow to start them
_TASKS_PER_THREAD = 2


class Cluster:
    """A connection to a scheduler whose workers run this very code."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MissingExtraError.of("dask.distributed", "dask") from None
        logging.getLogger("distributed").setLevel(logging.ERROR)
        self._address = address
        self._distributed: Any = distributed
        try:
            self._client = self._distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise ShardsmithError(
                f"{address}: no Dask scheduler answers ({error}). "
                "Start one with `dask scheduler`, or correct the address."
            ) from None
        self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)

    def close(self) -> None:
        self._client.close()

    def require_visible(self, paths: list[Path]) -> None:
        unseen = self._client.run(_unseen, [path.absolute() for path in paths])
        if faults := [f"{name} cannot see {path}" for name in unseen for path in unseen[name]]:
            raise ShardsmithError(f"Mount the same file system on every worker:{bullets(faults)}")

    def execute(self, function: Callable[[Any], Any], tasks: Iterator[tuple[int, Any]]) -> Finished:
        numbers: dict[Any, int] = {}
        try:
            while True:
                room = _TASKS_PER_THREAD * max(1, sum(self._client.nthreads().values()))
                for number, task in itertools.islice(tasks, max(0, room - len(numbers))):
                    numbers[self._client.submit(function, task, pure=False)] = number
                if not numbers:
                    return
                for future in self._distributed.wait(numbers, return_when="FIRST_COMPLETED").done:
                    yield numbers.pop(future), future.result()
        except self._distributed.KilledWorker as error:
            raise WorkerLostError(f"Dask workers kept dying on one task: {error}") from None
        finally:
            self._client.cancel(list(numbers))


def _unseen(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not path.exists()]
