"""What passes between the parallel map and a worker: a request one way, an answer the other."""

import contextvars
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from shardsmith.core.errors import ShardsmithError
from shardsmith.core.progress import Advance

# Where the running task reports its progress, if anywhere.
ticker: contextvars.ContextVar[Advance | None] = contextvars.ContextVar("ticker", default=None)


def request_for(function: Callable[[Any], Any], task: Any) -> bytes:
    return pickle.dumps((function, task), pickle.HIGHEST_PROTOCOL)


def answer_to(request: bytes) -> bytes:
    """Run a task. The answer holds its result, or the error that `result_in` is to raise."""
    try:
        function, task = pickle.loads(request)
        del request  # it may be large
        return pickle.dumps((function(task), None), pickle.HIGHEST_PROTOCOL)
    except (ShardsmithError, OSError, MemoryError) as error:
        return pickle.dumps((None, error))
    except Exception:
        return pickle.dumps((None, RuntimeError(f"in a worker:\n{traceback.format_exc()}")))


def result_in(answer: bytes) -> Any:
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result
