"""How a command or a stage meets its terminal: warnings, errors, signals and the exit status."""

import contextlib
import io
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

from shardsmith.core.errors import ShardsmithError
from shardsmith.core.progress import log

INTERRUPTED = 130

# Make, DVC and `timeout` pass on a signal that this process has had already.
_ECHO_SECONDS = 2.0


def exit_status_of(command: Callable[[], int | None]) -> int:
    """Run a command. An expected fault becomes one message, without a traceback."""
    with _console(), _stop_signals() as received:
        try:
            return _explained(command)
        except BaseException as error:
            # An extension module that is interrupted as it loads raises an ImportError instead.
            if not (received or isinstance(error, KeyboardInterrupt)):
                raise
            print("\nInterrupted. A build resumes when it is run again.", file=sys.stderr)
            return INTERRUPTED


def _explained(command: Callable[[], int | None]) -> int:
    try:
        status = command() or 0
        sys.stdout.flush()
        return status
    except ShardsmithError as error:
        return _fail(str(error), error.exit_status)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except MemoryError:
        return _fail("out of memory. Run this again with fewer workers, or more memory.", 1)


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status


@contextlib.contextmanager
def _console() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must print under any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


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
