"""Time several commands in turn, each from the same state."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import disk, memory
from benchmarks.harness.bench import CHECKOUT, CORES, Bench, Command, python_of, shardsmith
from benchmarks.harness.results import Result

OURS, BASELINE, PEER, FLOOR = "shardsmith", "baseline", "peer", "floor"
_MOST_PAGE_CACHE = 4 * 2**30  # more than any side fills, at scale 1


@dataclass(frozen=True)
class Side:
    """A command to time. ``out`` is deleted first, and then ``prepare`` runs, both untimed."""

    name: str
    role: str
    command: Command
    source: Path | None = None
    out: Path | None = None
    prepare: Callable[[], object] | None = None
    is_cold: bool = False
    keeps_cache: bool = False
    cwd: Path = CHECKOUT


def race(bench: Bench, title: str, sides: Sequence[Side]) -> Result:
    """Run the chosen sides in order, round after round. The last round's outputs stay."""
    chosen = [side for side in sides if side.role in bench.roles]
    result = Result(title, {side.name: [] for side in chosen})
    for _ in range(bench.repeats):
        for side in chosen:
            _reset(bench, side)
            result.runs[side.name].append(bench.measure(side.command, side.cwd))
    return result


def _reset(bench: Bench, side: Side) -> None:
    if not side.keeps_cache:
        disk.remove(bench.cache)
    if side.out:
        disk.remove(side.out)
    if side.prepare:
        side.prepare()
    os.sync()  # or this side would pay for what the last one left unwritten
    memory.touch_free(bench.scaled(_MOST_PAGE_CACHE))
    if side.source:
        (disk.evict if side.is_cold else disk.warm)(side.source)


def out_of(bench: Bench, side: str) -> Path:
    return bench.scratch / "out" / side


def ours(
    bench: Bench, pipeline: str, source: Path, *flags: str | Path | int, name: str = OURS
) -> Side:
    out = out_of(bench, name)
    return Side(name, OURS, shardsmith(pipeline, source, out, "--quiet", *flags), source, out)


def imports_of(side: str) -> str:
    return f"{side}, imports alone"


def baseline(
    bench: Bench,
    environment: str,
    script: str,
    source: Path,
    *arguments: int,
    name: str = BASELINE,
    role: str = BASELINE,
) -> list[Side]:
    """A script of `benchmarks.baselines`, after a process that only imports it."""
    if role not in bench.roles:
        return []
    python, module = python_of(environment), f"benchmarks.baselines.{script}"
    out, imports = out_of(bench, name), [python, "-c", f"import {module}"]
    bench.run(imports)  # brings the framework into the page cache
    return [
        Side(imports_of(name), role, imports),
        Side(name, role, [python, "-m", module, source, out, CORES, *arguments], source, out),
    ]


def plain_floor(
    bench: Bench, source: Path | None, *, writes: bool = True, name: str = FLOOR
) -> Side:
    """Read the source, if any; then write as many bytes as shardsmith's side has just written."""
    out = out_of(bench, name)
    command: Command = [
        *(sys.executable, "-m", "benchmarks.floors.plain", CORES),
        *([f"--read={source}"] if source else []),
        *([f"--write={out}", f"--like={out_of(bench, OURS)}"] if writes else []),
    ]
    return Side(name, FLOOR, command, source, out)


def pillow_floor(bench: Bench, job: str, source: Path, size: int) -> Side:
    out = out_of(bench, FLOOR)
    command: Command = [
        sys.executable,
        "-m",
        "benchmarks.floors.pillow",
        job,
        source,
        out,
        CORES,
        size,
    ]
    return Side(FLOOR, FLOOR, command, source, out)


def reduced_floor(source: Path, divisor: int) -> Side:
    """Decode the JPEGs at 1/``divisor`` of their size, and any masks, and do nothing else."""
    command: Command = [sys.executable, "-m", "benchmarks.floors.reduced", source, CORES, divisor]
    return Side(f"decoding alone at 1/{divisor}", FLOOR, command, source)


def compare_with_baseline(result: Result, name: str = BASELINE, least: float | None = None) -> None:
    """Add the baseline's time over ours, with and without its imports."""
    if result.ran(name):
        result.ratio(name, OURS, least=least)
        working = result.median(name) - result.median(imports_of(name))
        if working > 0:  # a tiny job is lost in the noise of the imports
            result.add(f"{name} less its imports / {OURS}", working / result.median(OURS), "times")
