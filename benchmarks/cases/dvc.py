"""What DVC adds, measured in a scratch copy of the checkout."""

import compileall
import json
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from benchmarks.cases.agreement import same_bytes
from benchmarks.cases.jobs import face_job
from benchmarks.data import sources
from benchmarks.floors.plain import files_under, size_of
from benchmarks.harness import disk
from benchmarks.harness.bench import CHECKOUT, Bench, Command, installed
from benchmarks.harness.race import OURS, Side, ours, out_of, race
from benchmarks.harness.release import RELEASE, checkout
from benchmarks.harness.results import MB, Result, require

_DVC = "dvc repro"


def sample(bench: Bench) -> Iterator[Result]:
    copies = {OURS: _copy_checkout(bench)}
    if RELEASE in bench.roles:
        copies[RELEASE] = checkout(bench)
    whole = [
        Side(name, name, _repro(), prepare=partial(_forget_the_build, bench, copy), cwd=copy)
        for name, copy in copies.items()
    ]
    result = race(bench, "the sample's whole build, by `dvc repro`", whole)
    result.ratio(OURS, RELEASE, most=0.8)
    yield result
    yield _no_op(bench, copies, "the sample")


def million_files(bench: Bench) -> Iterator[Result]:
    count = bench.scaled(1_000_000, least=1000)
    source = sources.tree(bench, count, 1000, sources.TINY_BYTES)
    variant = {"source": str(source), "num_classes": 10, "size": 8}
    copy = _copy_checkout(bench)
    _keep_one_variant(bench, copy, "imagefolder", variant)
    yield _no_op(bench, {OURS: copy}, f"an imagefolder source of {count:,} files")


def face(bench: Bench) -> Iterator[Result]:
    job, copy = face_job(bench), _copy_checkout(bench)
    _keep_one_variant(bench, copy, "face", {"source": str(job.source), **job.params})
    store, out = copy / ".dvc" / "cache", copy / "data" / "shards" / "face" / "bench"
    forget = partial(_forget_the_build, bench, copy)
    sides = [
        ours(bench, "face", job.source, *job.flags),
        Side(_DVC, OURS, _repro("client_split@bench"), job.source, out, forget, cwd=copy),
    ]
    result = race(bench, f"a build under DVC, from scan to validated shards: {job.title}", sides)
    added = size_of(store) + size_of(copy / "data" / "work")
    result.add("time that DVC adds", result.median(_DVC) - result.median(OURS), "s")
    result.add("size of the output", size_of(out) / MB, "MB")
    result.add("disk that DVC adds, in its cache and data/work", added / MB, "MB")
    result.checked.append(same_bytes(out_of(bench, OURS), out, "train.*"))
    yield result


def _forget_the_build(bench: Bench, copy: Path) -> None:
    made = [copy / name for name in (".dvc/cache", "data/sample", "data/shards", "data/work")]
    for folder in (*made, bench.scratch / "dvc-site"):
        disk.remove(folder)
    for lock in ("dvc.lock", "inputs/dvc.lock"):
        (copy / lock).unlink(missing_ok=True)


def _no_op(bench: Bench, copies: dict[str, Path], what: str) -> Result:
    for copy in copies.values():
        bench.run(_repro(), copy)
    before = _stamps(copies[OURS])
    sides = [Side(name, name, _repro(), keeps_cache=True, cwd=at) for name, at in copies.items()]
    result = race(bench, f"a `dvc repro` with nothing to do, on {what}", sides)
    result.ratio(OURS, RELEASE, most=0.4)
    result.notes.append("The private cache is kept, and the source is not read beforehand.")
    require(before and before == _stamps(copies[OURS]), "dvc repro built nothing, or built again")
    result.checked.append("no shard was written again")
    return result


def _repro(*targets: str) -> Command:
    return [installed("dvc"), "repro", *targets]


def _stamps(copy: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in files_under(copy / "data" / "shards")}


def _copy_checkout(bench: Bench) -> Path:
    """The files that git tracks or would, as they are now, with this environment as .venv."""
    copy = bench.scratch / "checkout"
    listed = bench.run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    (copy / ".venv").symlink_to(sys.prefix)
    bench.run(["git", "init", "--quiet"], copy)
    for package in ("shardsmith", "stages"):
        compileall.compile_dir(copy / package, quiet=1)
    return copy


def _keep_one_variant(bench: Bench, copy: Path, pipeline: str, variant: dict[str, Any]) -> None:
    path = copy / "params.yaml"
    params: dict[str, Any] = {section: {} for section in YAML(typ="safe").load(path)}
    path.write_text(json.dumps(params | {pipeline: {"bench": variant}}))  # JSON is YAML too
    bench.run(["make", "BUILD_ENV=", "inputs"], copy)
