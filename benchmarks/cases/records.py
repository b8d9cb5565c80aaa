"""The pipelines that decode nothing, beside the release, the framework way and the floor."""

from collections.abc import Iterator

from benchmarks.cases.agreement import same_bytes, same_examples, same_pickles
from benchmarks.cases.jobs import face_job, imagenet_job
from benchmarks.data import sources
from benchmarks.harness.bench import Bench, pinned
from benchmarks.harness.race import (
    BASELINE,
    FLOOR,
    OURS,
    baseline,
    compare_with_baseline,
    ours,
    out_of,
    plain_floor,
    race,
)
from benchmarks.harness.release import RELEASE, as_released
from benchmarks.harness.results import Result

_ABOVE_RELEASE = 1.35


def face(bench: Bench) -> Iterator[Result]:
    job = face_job(bench)
    sides = [
        side := ours(bench, "face", job.source, *job.flags),
        *as_released(bench, side),
        plain_floor(bench, job.source),
        *baseline(bench, "mxnet", "face", job.source, *job.params.values()),
    ]
    result = race(bench, job.title, sides)
    _judge(bench, result, pinned("mxnet", "mxnet"))
    if result.ran(BASELINE):
        result.checked.append(same_bytes(out_of(bench, OURS), out_of(bench, BASELINE), "train.*"))
    yield result


def cifar(bench: Bench) -> Iterator[Result]:
    per_batch, clients = bench.scaled(10_000, least=100), 20
    source = sources.cifar(bench, per_batch)
    sides = [
        side := ours(bench, "cifar", source, "--clients", clients),
        *as_released(bench, side),
        plain_floor(bench, None),
        *baseline(bench, "mxnet", "cifar", source, clients),
    ]
    result = race(bench, f"cifar, {6 * per_batch:,} images to {clients} workers", sides)
    _judge(bench, result, pinned("mxnet", "mxnet"))
    if result.ran(BASELINE):
        result.checked.append(same_pickles(out_of(bench, OURS), out_of(bench, BASELINE)))
    yield result


def imagenet(bench: Bench) -> Iterator[Result]:
    job = imagenet_job(bench)
    numbers = (job.records // 32, *job.params.values())
    sides = [
        side := ours(bench, "imagenet", job.source, *job.flags),
        *as_released(bench, side),
        plain_floor(bench, job.source),
        *baseline(bench, "tensorflow", "imagenet", job.source, *numbers),
    ]
    result = race(bench, job.title, sides)
    _judge(bench, result, pinned("tensorflow", "tensorflow-cpu"))
    if result.ran(BASELINE):
        outs = out_of(bench, OURS), out_of(bench, BASELINE)
        result.checked += [same_examples(*outs, "*-of-?????"), same_bytes(*outs, "*.idx")]
    yield result


def _judge(bench: Bench, result: Result, framework: str) -> None:
    result.ratio(OURS, RELEASE, most=_ABOVE_RELEASE)
    compare_with_baseline(result)
    result.ratio(OURS, FLOOR)
    if result.ran(RELEASE):
        outs = out_of(bench, OURS), out_of(bench, RELEASE)
        result.checked.append(f"as the release's, {same_bytes(*outs, 'manifest.json')}")
    if result.ran(BASELINE):
        result.notes.append(f"The baseline uses {framework}.")
