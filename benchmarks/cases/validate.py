"""`validate --quick` beside reading the files once, warm and cold, and its memory at two sizes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.cases.jobs import Job, face_job, imagenet_job
from benchmarks.data.sources import FACE_BYTES, TINY_BYTES
from benchmarks.floors.plain import files_under, size_of
from benchmarks.harness import disk
from benchmarks.harness.bench import Bench, shardsmith
from benchmarks.harness.race import OURS, Side, out_of, plain_floor, race
from benchmarks.harness.results import MB, Result

_SMALL, _READ = f"{OURS}, cold, small payloads", "plain read"
_COLD, _COLD_READ = f"{OURS}, cold", f"{_READ}, cold"


def validate(bench: Bench) -> Iterator[Result]:
    yield _race(bench, "RecordIO", face_job(bench), face_job(bench, mean_bytes=TINY_BYTES))
    disk.remove(bench.scratch / "out")
    yield _race(bench, "TFRecord", imagenet_job(bench), imagenet_job(bench, FACE_BYTES))


def _race(bench: Bench, kind: str, job: Job, small_job: Job) -> Result:
    large, small = out_of(bench, "large"), out_of(bench, "small")
    for each, out in ((job, large), (small_job, small)):
        bench.run(shardsmith("split", each.source, out, "--clients", 10, "--quick"))
    check = Side(OURS, OURS, shardsmith("validate", "--quick", large), large)
    read = plain_floor(bench, large, writes=False, name=_READ)
    sides = [
        check,
        read,
        replace(check, name=_COLD, is_cold=True),
        replace(read, name=_COLD_READ, is_cold=True),
        Side(_SMALL, OURS, shardsmith("validate", "--quick", small), small, is_cold=True),
    ]
    sizes = " and of ".join(f"{size_of(out) / MB:,.0f} MB" for out in (large, small))
    result = race(
        bench, f"validate --quick, {job.records:,} {kind} records on 10 clients, of {sizes}", sides
    )
    for cache, top, floor in (("warm", OURS, _READ), ("cold", _COLD, _COLD_READ)):
        if result.ran(floor):
            ratio = result.median(top) / result.median(floor)
            result.add(f"{kind}, {cache} page cache, {OURS} / {_READ}", ratio, "times")
    result.notes.append(_eviction(result, large))
    # Cold, since a warm run maps up to 64 MB of the page cache, which would count as its own.
    growth = result.peak(_COLD) / result.peak(_SMALL)
    result.add(f"{kind}, peak memory, large / small payloads", growth, "times", most=1.25)
    _flip_a_byte(small)
    bench.run(shardsmith("validate", "--quick", small), status=1)
    result.checked.append("the same command fails once a byte is flipped")
    return result


def _eviction(result: Result, dataset: Path) -> str:
    least = min(result.median(s, "disk_bytes") for s in (_COLD, _COLD_READ) if result.ran(s))
    if (share := least / size_of(dataset)) <= 0.9:
        return f"**Not cold**: on one cold side, only {share:.0%} of the bytes came from the disk."
    return "Cold sides follow POSIX_FADV_DONTNEED. A cache below the kernel may hold the files."


def _flip_a_byte(dataset: Path) -> None:
    shard = max(files_under(dataset / "client_0000"), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
