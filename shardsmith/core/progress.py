"""Progress and warnings. Both go to standard error."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping

Advance = Callable[[int], object]

log = logging.getLogger("shardsmith")

_SECONDS_BETWEEN_LINES = 10.0


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def shown_splits(records: Mapping[str, int], client_tests: int) -> dict[str, int]:
    """The records of each split, with the clients' test sets apart from the global one."""
    shown = dict(records)
    if client_tests:
        shown |= {"test": shown["test"] - client_tests, "client test": client_tests}
    return {split: count for split, count in shown.items() if count or not client_tests}


def human_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun: ``1 file``, ``1,200 files``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@contextlib.contextmanager
def progress(title: str, total: int, unit: str, quiet: bool) -> Iterator[Advance]:
    """A bar on a terminal, an occasional plain line elsewhere."""
    if quiet or not total or sys.stderr is None:
        yield lambda _: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would rule out forking workers
        with tqdm(desc=title, total=total, unit=unit, unit_scale=total > 10**4, leave=False) as bar:
            yield bar.update
    else:
        yield _plain_lines(title, total)


def _plain_lines(title: str, total: int) -> Advance:
    done, last_line = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{title}: {done / total:.0%}", file=sys.stderr, flush=True)

    return advance
