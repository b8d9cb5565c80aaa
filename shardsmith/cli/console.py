"""How a command or a stage meets its terminal: warnings, errors, signals and the exit status."""

import contextlib
import gc
import io
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO, cast

from shardsmith.core.errors import ShardsmithError
from shardsmith.core.progress import log

INTERRUPTED = 130

# Make, DVC and `timeout` pass on a signal that this process has had already.
_ECHO_SECONDS = 2.0
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Stream:
    """Standard output or error. A failure to write is noted, and does not stop the command."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self.failure = error
            _discard(self._stream.fileno())  # or Python would try again as it ends, and complain
        return len(text)


def run_as_process(command: Callable[[], int | None]) -> int:
    """`exit_status_of`, for a command that has the process to itself."""
    # Seeking garbage among the modules, as they load and again as the process ends, would take a
    # tenth of a short run. So would pydantic's search for plugins.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    status = exit_status_of(command)
    gc.freeze()
    return status


def exit_status_of(command: Callable[[], int | None]) -> int:
    """Run a command. An expected fault becomes one message, without a traceback."""
    with _console() as output, _stop_signals() as received:
        try:
            status = _explained(command)
        except SystemExit:  # argparse's way out, also after --help
            if output.failure is None:
                raise
            status = 1
        except BaseException as error:
            # An extension module that is interrupted as it loads raises an ImportError instead.
            if not (received or isinstance(error, KeyboardInterrupt)):
                raise
            print("\nInterrupted. A build resumes when it is run again.", file=sys.stderr)
            return INTERRUPTED
        if output.failure is None:
            return status
        if isinstance(output.failure, BrokenPipeError):  # as under `| head`
            return status or 1
        return _fail(f"standard output: {output.failure.strerror}.", status or 1)


def _explained(command: Callable[[], int | None]) -> int:
    try:
        return command() or 0
    except ShardsmithError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except MemoryError:
        return _fail("out of memory. Run this again with fewer workers, or more memory.", 1)


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status


@contextlib.contextmanager
def _console() -> Iterator[_Stream]:
    """Guard both streams and print warnings. Yields standard output."""
    output, errors = _Stream(_usable(sys.stdout, 1)), _Stream(_usable(sys.stderr, 2))
    handler = logging.StreamHandler(errors)
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)
    try:
        with (
            contextlib.redirect_stdout(cast(TextIO, output)),
            contextlib.redirect_stderr(cast(TextIO, errors)),
        ):
            yield output
    finally:
        log.removeHandler(handler)


def _usable(stream: TextIO | None, descriptor: int) -> TextIO:
    """Python gives None for a stream that was closed when it started."""
    if stream is None:
        # Left free, its descriptor would go to a shard, and a codec's warning with it.
        _discard(descriptor)
        stream = os.fdopen(descriptor, "w", closefd=False)
    if isinstance(stream, io.TextIOWrapper):  # a name must print under any locale
        stream.reconfigure(errors="backslashreplace")
    return stream


def _discard(descriptor: int) -> None:
    """Send whatever is written to this descriptor nowhere."""
    if (null := os.open(os.devnull, os.O_WRONLY)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[float]]:
    """Treat SIGTERM as Ctrl-C, and let no echo of either cut the clearing up short."""
    received: list[float] = []

    def stop(*_: object) -> None:
        if not received or time.monotonic() - received[-1] > _ECHO_SECONDS:
            received.append(time.monotonic())
            raise KeyboardInterrupt

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    undo.callback(signal.signal, number, signal.signal(number, stop))
        yield received
