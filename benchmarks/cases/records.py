"""The pipelines that decode nothing, beside the framework way and plain reads and writes."""

from collections.abc import Iterator

from benchmarks.cases.agreement import same_bytes, same_examples, same_pickles
from benchmarks.cases.jobs import face_job, imagenet_job
from benchmarks.data import sources
from benchmarks.harness.bench import Bench, pinned
from benchmarks.harness.race import (
    BASELINE,
    FLOOR,
    HASHING_FLOOR,
    OURS,
    baseline,
    compare_with_baseline,
    hashing_floor,
    ours,
    out_of,
    plain_floor,
    race,
)
from benchmarks.harness.results import Result

_ABOVE_FLOOR = 1.5


def face(bench: Bench) -> Iterator[Result]:
    job = face_job(bench)
    sides = [
        ours(bench, "face", job.source, *job.flags),
        plain_floor(bench, job.source),
        hashing_floor(bench, job.source),
        *baseline(bench, "mxnet", "face", job.source, *job.params.values()),
    ]
    result = race(bench, job.title, sides)
    _judge(result, 30, pinned("mxnet", "mxnet"))
    if result.ran(BASELINE):
        result.checked.append(same_bytes(out_of(bench, OURS), out_of(bench, BASELINE), "train.*"))
    yield result


def cifar(bench: Bench) -> Iterator[Result]:
    per_batch, clients = bench.scaled(10_000, least=100), 20
    source = sources.cifar(bench, per_batch)
    sides = [
        ours(bench, "cifar", source, "--clients", clients),
        plain_floor(bench, None),
        hashing_floor(bench, source),
        *baseline(bench, "mxnet", "cifar", source, clients),
    ]
    result = race(bench, f"cifar, {6 * per_batch:,} images to {clients} workers", sides)
    _judge(result, 30, pinned("mxnet", "mxnet"))
    if result.ran(BASELINE):
        result.checked.append(same_pickles(out_of(bench, OURS), out_of(bench, BASELINE)))
    yield result


def imagenet(bench: Bench) -> Iterator[Result]:
    job = imagenet_job(bench)
    numbers = (job.records // 32, *job.params.values())
    sides = [
        ours(bench, "imagenet", job.source, *job.flags),
        plain_floor(bench, job.source),
        hashing_floor(bench, job.source),
        *baseline(bench, "tensorflow", "imagenet", job.source, *numbers),
    ]
    result = race(bench, job.title, sides)
    _judge(result, 15, pinned("tensorflow", "tensorflow-cpu"))
    if result.ran(BASELINE):
        outs = out_of(bench, OURS), out_of(bench, BASELINE)
        result.checked += [same_examples(*outs, "*-of-?????"), same_bytes(*outs, "*.idx")]
    yield result


def _judge(result: Result, speed_up: int, framework: str) -> None:
    """The target is a speed-up, unless not even the floor reaches it."""
    is_reachable = True
    if result.ran(BASELINE, FLOOR):
        is_reachable = result.median(BASELINE) / result.median(FLOOR) >= speed_up
    compare_with_baseline(result, least=speed_up if is_reachable else None)
    result.ratio(BASELINE, FLOOR)
    result.ratio(OURS, FLOOR, most=None if is_reachable else _ABOVE_FLOOR)
    result.ratio(BASELINE, HASHING_FLOOR)
    result.ratio(OURS, HASHING_FLOOR)
    if result.ran(BASELINE):
        result.notes.append(f"The baseline uses {framework}.")
    if not is_reachable:
        result.notes.append(
            f"The floor itself is not {speed_up} times as fast as the baseline, "
            f"so the target is {_ABOVE_FLOOR} times the floor."
        )
