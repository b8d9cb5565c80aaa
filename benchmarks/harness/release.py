"""The first release, which git still holds, as a side to race against."""

import compileall
import sys
from pathlib import Path

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Side, out_of

RELEASE = "release"

_COMMIT = "5e68a2e"


def checkout(bench: Bench) -> Path:
    """Return a scratch copy of the released repository, with this environment as its .venv."""
    copy = bench.scratch / RELEASE
    if not copy.exists():
        bench.run(["git", "clone", "--quiet", "--no-checkout", ".", copy])
        bench.run(["git", "checkout", "--quiet", _COMMIT], copy)
        (copy / ".venv").symlink_to(sys.prefix)
        compileall.compile_dir(copy / "shardsmith", quiet=1)
    return copy


def as_released(bench: Bench, side: Side, *newer_flags: str, name: str = RELEASE) -> list[Side]:
    """Return one of our sides as the release runs it, if that role is wanted."""
    if RELEASE not in bench.roles:
        return []
    out = out_of(bench, name)
    arguments = [out if a == side.out else a for a in side.command[1:] if a not in newer_flags]
    # The installed command finds the release first, since its folder is on PYTHONPATH.
    command = [side.command[0], *arguments]
    return [Side(name, RELEASE, command, side.source, out, cwd=checkout(bench))]
