"""Start-up, and the calls that are timed inside one process."""

import json
import sys
from collections.abc import Iterator

from benchmarks.harness.bench import Bench, Command, pinned, python_of, shardsmith
from benchmarks.harness.race import BASELINE, FLOOR, OURS, PEER, Side, race
from benchmarks.harness.results import Cost, Result

_IN_PROCESS = "Timed inside one process, without its imports."


def start_up(bench: Bench) -> Iterator[Result]:
    sides = [
        Side(OURS, OURS, shardsmith("--help")),
        Side("python -c pass", FLOOR, [sys.executable, "-c", "pass"]),
    ]
    result = race(bench, "shardsmith --help", sides)
    result.add("time", result.median(OURS), "s", most=0.2)
    yield result


def class_sample(bench: Bench) -> Iterator[Result]:
    for side, per_class, batch_size, calls in ((224, 300, 64, 100), (32, 5000, 256, 1000)):
        count = bench.scaled(calls, least=10)
        numbers = (
            side,
            bench.scaled(per_class, least=batch_size),
            batch_size,
            count,
            bench.repeats,
        )
        said = bench.run([python_of("torch"), "-m", "benchmarks.class_sample", *numbers])
        title = f"class_sample on the CPU, {count:,} batches of {batch_size} x 3 x {side} x {side}"
        result = _timed_inside(title, json.loads(said))
        result.ratio(BASELINE, OURS)
        result.notes.append(
            f"The baseline stacks a list of tensors, in {pinned('torch', 'torch')}."
        )
        result.checked.append("the first batch of every class is the same on both sides")
        yield result


def partition(bench: Bench) -> Iterator[Result]:
    """Always at full size: fewer labels on 10,000 clients could not meet every request."""
    samples, times = 1_281_167, bench.scratch / "partition.json"
    has_flower = PEER in bench.roles
    command: Command = [
        *(python_of("flower") if has_flower else sys.executable, "-m", "benchmarks.partition"),
        *("--samples", samples, "--repeats", bench.repeats, "--json", times),
        *([] if has_flower else ["--no-flower"]),
    ]
    bench.run(command)
    few, many = json.loads(times.read_text())
    dirichlet = _timed_inside(f"Dirichlet(0.5), {samples:,} labels to 100 clients", few)
    for peer in few.keys() - {OURS}:
        dirichlet.ratio(peer, OURS, least=50)
    schemes = _timed_inside(f"every scheme, {samples:,} labels to 10,000 clients", many)
    schemes.add("the slowest scheme", max(map(schemes.median, many)), "s", most=10)
    for result in (dirichlet, schemes):
        result.checked.append("every run placed every sample once")
        yield result


def _timed_inside(title: str, times: dict[str, list[float]]) -> Result:
    runs = {name: [Cost(seconds) for seconds in own] for name, own in times.items()}
    return Result(title, runs, notes=[_IN_PROCESS])
