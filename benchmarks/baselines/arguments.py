"""The command line of every baseline: SOURCE OUT CORES, then the job's own numbers."""

import sys
from collections.abc import Callable
from pathlib import Path


def run(job: Callable[..., None]) -> None:
    source, out, *numbers = sys.argv[1:]
    Path(out).mkdir(parents=True)
    job(Path(source), Path(out), *map(int, numbers))
