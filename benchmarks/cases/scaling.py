"""Many records, and many clients."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.cases.jobs import Job, face_job
from benchmarks.data.sources import TINY_BYTES
from benchmarks.harness import disk
from benchmarks.harness.bench import Bench, shardsmith
from benchmarks.harness.race import FLOOR, OURS, Side, ours, out_of, plain_floor, race
from benchmarks.harness.release import RELEASE, as_released
from benchmarks.harness.results import MB, Result


def tenfold(bench: Bench) -> Iterator[Result]:
    """MS1M's counts, and a tenth of them."""
    bench = replace(bench, scale=max(bench.scale, 0.02))  # the least that keeps them ten apart
    jobs = [face_job(bench, 580_000 * n, 8_574 * n, 600 * n, TINY_BYTES) for n in (1, 10)]
    few, many = names = [f"{job.records:,} records" for job in jobs]
    sides = [_side(bench, job, name) for job, name in zip(jobs, names, strict=True)]
    result = race(bench, f"ten times the records: {jobs[1].title}", sides)
    result.ratio(many, few, most=12)
    for job, name in zip(jobs, names, strict=True):
        result.add(f"peak memory, {name}", result.peak(name) / MB, "MB", most=_bound(job))
        bench.run(shardsmith("validate", out_of(bench, name), "--quick", "--source", job.source))
    result.checked.append("both outputs pass `validate --source`")
    yield result


def many_clients(bench: Bench) -> Iterator[Result]:
    job = face_job(bench, 580_000, 8_574, 600, TINY_BYTES)
    clients = job.records * 25 // 29
    side = ours(bench, "split", job.source, "--clients", clients, "--format", "indices")
    result = race(
        bench, f"split, {job.records:,} records to {clients:,} clients, as indices", [side]
    )
    result.add("peak memory", result.peak(OURS) / MB, "MB", most=_bound(job, clients))
    yield result


def whole(bench: Bench) -> Iterator[Result]:
    """Every record is copied, into shards of hundreds of megabytes."""
    job = face_job(bench)
    side = ours(bench, "split", job.source, "--clients", 10, "--quick")
    sides = [side, *as_released(bench, side, "--quick"), plain_floor(bench, job.source)]
    result = race(bench, f"split --quick, all {job.records:,} records to 10 clients", sides)
    result.ratio(OURS, RELEASE, most=1.35)
    result.ratio(OURS, FLOOR)
    yield result
    disk.remove(bench.scratch / "out")


def _bound(job: Job, clients: int = 0) -> float:
    """The manual's bound on memory, in MB."""
    return 200 + (100 * job.records + 4000 * clients) / MB


def _side(bench: Bench, job: Job, name: str = OURS) -> Side:
    return ours(bench, job.pipeline, job.source, *job.flags, name=name)
