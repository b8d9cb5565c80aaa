"""How a command or a stage meets its terminal: warnings, errors, signals and the exit status."""

import contextlib
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator

from shardsmith.core.errors import ShardsmithError
from shardsmith.core.progress import log

INTERRUPTED = 130


def exit_status_of(command: Callable[[], int | None]) -> int:
    """Run a command. An expected fault becomes one message, without a traceback."""
    try:
        with _console():
            status = command() or 0
            sys.stdout.flush()
            return status
    except ShardsmithError as error:
        return _fail(str(error), error.exit_status)
    except KeyboardInterrupt:
        print("\nInterrupted. A build resumes when it is run again.", file=sys.stderr)
        return INTERRUPTED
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
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)
