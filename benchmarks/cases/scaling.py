"""Many records or clients, a cold page cache, and a source that has been split before."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.cases.agreement import same_bytes
from benchmarks.cases.jobs import Job, face_job, imagenet_job
from benchmarks.data.sources import TINY_BYTES
from benchmarks.floors.plain import size_of
from benchmarks.harness import disk
from benchmarks.harness.bench import Bench, shardsmith
from benchmarks.harness.race import FLOOR, OURS, Side, ours, out_of, plain_floor, race
from benchmarks.harness.results import MB, Result

_READ = "plain read"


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
        bench.run(shardsmith("validate", out_of(bench, name), "--source", job.source))
    result.checked.append("both outputs pass `validate --source`")
    yield result


def many_clients(bench: Bench) -> Iterator[Result]:
    job = face_job(bench, 580_000, 8_574, 600, TINY_BYTES)
    clients = job.records * 25 // 29
    side = ours(bench, "split", job.source, "--clients", clients, "--format", "indices")
    result = race(
        bench, f"split, {job.records:,} records to {clients:,} clients, as indices", [side]
    )
    result.add("peak memory", result.peak(OURS) / MB, "MB", most=_bound(job))
    yield result


def whole(bench: Bench) -> Iterator[Result]:
    """Every record is copied, into shards of hundreds of megabytes."""
    job = face_job(bench)
    sides = [ours(bench, "split", job.source, "--clients", 10), plain_floor(bench, job.source)]
    result = race(bench, f"split, all {job.records:,} records to 10 clients", sides)
    result.ratio(OURS, FLOOR)
    yield result
    disk.remove(bench.scratch / "out")


def cold(bench: Bench) -> Iterator[Result]:
    for job in (face_job(bench), imagenet_job(bench)):
        sides = [
            _side(bench, job),
            plain_floor(bench, job.source, writes=False, name=_READ),
            plain_floor(bench, job.source),
        ]
        title = f"cold page cache: {job.title}"
        result = race(bench, title, [replace(side, is_cold=True) for side in sides])
        result.ratio(OURS, _READ)
        result.ratio(OURS, FLOOR)
        _note_eviction(result, job, OURS)
        yield result


def second_split(bench: Bench) -> Iterator[Result]:
    first, second = "first split", "second split"
    for job in (face_job(bench), imagenet_job(bench)):
        # Another seed fills the private cache, so that only what is known of the source is reused.
        earlier = _side(bench, job._replace(params=job.params | {"seed": 1}), "earlier")
        sides = [
            replace(_side(bench, job, first), is_cold=True),
            replace(
                _side(bench, job, second), is_cold=True, prepare=partial(bench.run, earlier.command)
            ),
        ]
        result = race(bench, f"second split, cold page cache: {job.title}", sides)
        result.ratio(first, second)
        size = size_of(job.source)
        for measure, how in (("read_bytes", "read"), ("disk_bytes", "read from disk")):
            share = result.median(second, measure) / size
            result.add(f"{job.pipeline}, {how} again", share, "of the source", most=0.5)
        result.notes.append("The second keeps the private cache of a split with another seed.")
        _note_eviction(result, job, first)
        result.checked.append(
            same_bytes(out_of(bench, first), out_of(bench, second), "manifest.json")
        )
        yield result
        disk.remove(bench.scratch / "out")


def _bound(job: Job) -> float:
    """On memory, in MB."""
    return 200 + 60 * job.records / MB


def _side(bench: Bench, job: Job, name: str = OURS) -> Side:
    return ours(bench, job.pipeline, job.source, *job.flags, name=name)


def _note_eviction(result: Result, job: Job, side: str) -> None:
    share = result.median(side, "disk_bytes") / size_of(job.source)
    result.notes.append(
        "The source is evicted by POSIX_FADV_DONTNEED. A cache below the kernel may still hold it."
        if share > 0.9
        else f"**Not cold**: only {share:.0%} of the source came from the disk."
    )
