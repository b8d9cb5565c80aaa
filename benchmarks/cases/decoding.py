"""The pipelines that decode, beside the framework way and Pillow on all cores."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.cases.agreement import examples, paired_files, same_examples
from benchmarks.data import sources
from benchmarks.floors.plain import files_under
from benchmarks.harness.bench import Bench, pinned
from benchmarks.harness.race import (
    BASELINE,
    FLOOR,
    OURS,
    baseline,
    compare_with_baseline,
    ours,
    out_of,
    pillow_floor,
    race,
)
from benchmarks.harness.release import RELEASE, as_released
from benchmarks.harness.results import Result, require
from shardsmith.checks.diff import diff
from shardsmith.core.hashing import digest

_FAST = f"{OURS} --resize fast"
_EXTENDED = f"{OURS} --extend"
_FEATURES = ("image", "mask", "portrait_mask")


def imagefolder(bench: Bench) -> Iterator[Result]:
    count, size = bench.scaled(3000, least=10), 224
    source = sources.tree(bench, count, 10, sources.PHOTO_BYTES)
    sides = [
        side := ours(bench, "imagefolder", source, "--size", size),
        *as_released(bench, side),
        pillow_floor(bench, "crop", source, size),
        *baseline(bench, "torch", "imagefolder", source, size),
    ]
    result = race(bench, f"imagefolder, {count:,} JPEGs of about 500 x 375, to {size}", sides)
    compare_with_baseline(result)
    result.ratio(OURS, RELEASE, most=1)
    result.ratio(OURS, FLOOR)
    pixels, labels = (np.load(out_of(bench, OURS) / f"train_{n}.npy") for n in ("images", "labels"))
    if result.ran(BASELINE):
        theirs = pickle.loads((out_of(bench, BASELINE) / "train.pkl").read_bytes())
        require(all(map(np.array_equal, (pixels, labels), theirs)), "torchvision's arrays differ")
        result.notes.append(f"The baseline uses {pinned('torch', 'torchvision')}.")
        result.checked.append("every pixel and label equals the baseline's")
    if result.ran(FLOOR):
        raw = b"".join(path.read_bytes() for path in files_under(out_of(bench, FLOOR)))
        require(raw == pixels.transpose(0, 2, 3, 1).tobytes(), "the floor's pixels differ")
        result.checked.append("every pixel equals the floor's")
    yield result


def extend(bench: Bench) -> Iterator[Result]:
    """A team's second build: its cache is warm, and the first version lies beside it."""
    count, size = bench.scaled(20_000, least=100), 224
    source, grown = (
        sources.tree(bench, count + count // 50, 10, sources.PHOTO_BYTES),
        bench.scratch / "grown",
    )
    files = sorted(files_under(source))
    added = files[::51]

    def link(paths: Iterable[Path]) -> None:
        for path in paths:
            (target := grown / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            target.hardlink_to(path)

    def take_back() -> None:
        for path in added:
            (grown / path.relative_to(source)).unlink()

    link(files)
    flags = ("--size", size, "--format", "webdataset", "--clients", 10, "--val", "0.1")
    first = replace(ours(bench, "split", grown, *flags), prepare=take_back)
    again = ours(bench, "split", grown, *flags, "--extend", out_of(bench, OURS), name=_EXTENDED)
    sides = [first, replace(again, prepare=lambda: link(added), keeps_cache=True)]
    result = race(bench, f"split, {count:,} JPEGs to {size}, then {len(added):,} more", sides)
    result.ratio(_EXTENDED, OURS, most=0.15)
    found = diff(out_of(bench, OURS), out_of(bench, _EXTENDED))
    require({k: n for k, n in found.counts.items() if n} == {"added": len(added)}, str(found))
    require(found.same_shards == 11, "a shard of the first build changed")
    result.checked.append("no old sample moved, and every old shard has its bytes")
    yield result


def segmentation(bench: Bench) -> Iterator[Result]:
    count, size = bench.scaled(1000, least=20), 512
    source, per_file = sources.pairs(bench, count), count // 4  # so that threads have a file each
    flags: list[str | Path | int] = [
        "--masks",
        source / "masks",
        "--val",  # the baseline and the release would each draw another
        0,
        "--size",
        size,
        "--max-per-file",
        per_file,
    ]
    images = source / "images"
    sides = [
        side := ours(bench, "segmentation", images, *flags),
        *as_released(bench, side),
        ours(bench, "segmentation", images, *flags, "--resize", "fast", name=_FAST),
        pillow_floor(bench, "pair", source, size),
        *baseline(bench, "tensorflow", "segmentation", source, size, per_file),
    ]
    sides = [replace(side, source=side.source and source) for side in sides]  # warm the masks too
    result = race(bench, f"segmentation, {count:,} pairs, 1024 to {size}, {per_file} a file", sides)
    compare_with_baseline(result)
    result.ratio(OURS, RELEASE, most=0.7)
    result.ratio(OURS, FLOOR)
    result.ratio(OURS, _FAST)
    exact = out_of(bench, OURS)
    result.add(
        "median PSNR of fast against exact", _psnr(exact, out_of(bench, _FAST)), "dB", least=40
    )
    result.checked.append("`fast` has the masks of `exact`")
    if result.ran(BASELINE):
        result.notes.append(f"The baseline uses {pinned('tensorflow', 'tensorflow-cpu')}.")
        result.checked.append(same_examples(exact, out_of(bench, BASELINE), "*.tfrecord"))
    if result.ran(FLOOR):
        result.checked.append(_same_as_floor(exact, out_of(bench, FLOOR), 5 * size**2))
    yield result


def _psnr(exact: Path, fast: Path) -> float:
    errors = []
    for files in paired_files(exact, fast, "*.tfrecord"):
        for one, other in zip(*map(examples, files), strict=True):
            require(
                all(one[key] == other[key] for key in _FEATURES[1:]), f"masks differ: {files[1]}"
            )
            a, b = (np.frombuffer(each["image"][0], np.uint8) for each in (one, other))
            errors.append(np.square(a.astype(np.float32) - b).mean())
    return float(10 * np.log10(255**2 / max(float(np.median(errors)), 1e-6)))


def _same_as_floor(exact: Path, floor: Path, record_bytes: int) -> str:
    written = [
        digest(b"".join(example[key][0] for key in _FEATURES))
        for path in exact.glob("*.tfrecord")
        for example in examples(path)
    ]
    raw = [
        digest(record.tobytes())
        for path in files_under(floor)
        for record in np.fromfile(path, np.uint8).reshape(-1, record_bytes)
    ]
    require(sorted(written) == sorted(raw), "the floor's pixels differ")
    return "every pixel equals the floor's"
