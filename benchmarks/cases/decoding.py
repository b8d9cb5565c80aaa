"""The pipelines that decode, beside the framework way, OpenCV and their floors."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases.agreement import examples, paired_files, same_examples
from benchmarks.data import sources
from benchmarks.floors.plain import files_under
from benchmarks.harness.bench import Bench, pinned
from benchmarks.harness.race import (
    BASELINE,
    FLOOR,
    OURS,
    PEER,
    Side,
    baseline,
    compare_with_baseline,
    ours,
    out_of,
    pillow_floor,
    race,
    reduced_floor,
)
from benchmarks.harness.release import RELEASE, as_released
from benchmarks.harness.results import Result, require
from shardsmith.checks.diff import diff
from shardsmith.core.arrays import Pixels
from shardsmith.core.hashing import digest

_FAST = f"{OURS} --resize fast"
_EXTENDED = f"{OURS} --extend"
_FEATURES = ("image", "mask", "portrait_mask")
_FAST_RELEASE = f"{RELEASE} --resize fast"
_ABOVE_DECODING = 1.3
_PSNR, _LEAST_PSNR = "median PSNR of fast against exact", 40
# Another filter gives over 30 dB. Another image, or swapped channels, give far less.
_SAME_PICTURE_PSNR = 25
_MARK_STEP = 4001  # the values this far apart are enough to tell which image it is


def imagefolder(bench: Bench) -> Iterator[Result]:
    count, size = bench.scaled(3000, least=10), 224
    source = sources.tree(bench, count, 10, sources.PHOTO_BYTES)
    sides = [
        side := ours(bench, "imagefolder", source, "--size", size),
        *as_released(bench, side),
        pillow_floor(bench, "crop", source, size),
        *_opencv(bench, source, size, 1),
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
    _judge_opencv(bench, result, OURS, 1, pixels.transpose(0, 2, 3, 1))
    yield result


def imagefolder_fast(bench: Bench) -> Iterator[Result]:
    count, size, divisor = bench.scaled(1000, least=8), 224, 4  # the scale that `fast` picks
    source = sources.photographs(bench, count)
    sides = [
        side := ours(bench, "imagefolder", source, "--size", size, "--resize", "fast", name=_FAST),
        *as_released(bench, side, name=_FAST_RELEASE),
        floor := reduced_floor(source, divisor),
        *_opencv(bench, source, size, divisor),
    ]
    result = race(bench, f"imagefolder, {count:,} JPEGs of 2048 x 1536, to {size}", sides)
    result.ratio(_FAST, _FAST_RELEASE)
    result.ratio(_FAST, floor.name, most=_ABOVE_DECODING)
    distinct = sources.photographs(bench, min(count, sources.DISTINCT_PHOTOGRAPHS))
    bench.run(ours(bench, "imagefolder", distinct, "--size", size).command)
    exact, fast = (np.load(out_of(bench, name) / "train_images.npy") for name in (OURS, _FAST))
    require(len(fast) == count, f"{len(fast):,} images were written, not {count:,}")
    result.add(_PSNR, _median_psnr(zip(exact, fast, strict=False)), "dB", least=_LEAST_PSNR)
    _judge_opencv(bench, result, _FAST, divisor, fast.transpose(0, 2, 3, 1))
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
    count, size = bench.scaled(600, least=20), 512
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
        pillow_floor(bench, "pair", source, size),
        *_opencv(bench, source, size, 1),
        *baseline(bench, "tensorflow", "segmentation", source, size, per_file),
        side := ours(bench, "segmentation", images, *flags, "--resize", "fast", name=_FAST),
        *as_released(bench, side, name=_FAST_RELEASE),
        floor := reduced_floor(source, 2),
        *_opencv(bench, source, size, 2),
    ]
    sides = [replace(side, source=side.source and source) for side in sides]  # warm the masks too
    result = race(bench, f"segmentation, {count:,} pairs, 1024 to {size}, {per_file} a file", sides)
    compare_with_baseline(result)
    result.ratio(OURS, RELEASE, most=0.7)
    result.ratio(OURS, FLOOR)
    result.ratio(OURS, _FAST)
    result.ratio(_FAST, _FAST_RELEASE)
    result.ratio(_FAST, floor.name, most=_ABOVE_DECODING)
    exact = out_of(bench, OURS)
    result.add(_PSNR, _median_psnr(_both(exact, out_of(bench, _FAST))), "dB", least=_LEAST_PSNR)
    result.checked.append("`fast` has the masks of `exact`")
    if result.ran(BASELINE):
        result.notes.append(f"The baseline uses {pinned('tensorflow', 'tensorflow-cpu')}.")
        result.checked.append(same_examples(exact, out_of(bench, BASELINE), "*.tfrecord"))
    if result.ran(FLOOR):
        result.checked.append(_same_as_floor(exact, out_of(bench, FLOOR), 5 * size**2))
    if PEER in bench.roles:
        pixels = [_image_of(each) for each in _examples_in(exact)]
        _judge_opencv(bench, result, OURS, 1, pixels)
        _judge_opencv(bench, result, _FAST, 2, pixels)
    yield result


def _opencv(bench: Bench, source: Path, size: int, divisor: int) -> list[Side]:
    name = _opencv_at(divisor)
    return baseline(bench, "opencv", "with_opencv", source, size, divisor, name=name, role=PEER)


def _opencv_at(divisor: int) -> str:
    return "OpenCV" if divisor == 1 else f"OpenCV reduced by {divisor}"


def _judge_opencv(
    bench: Bench, result: Result, side: str, divisor: int, images: Sequence[Pixels]
) -> None:
    """Compare a side with OpenCV. ``images`` are ours, channels last, in any order."""
    name = _opencv_at(divisor)
    if not result.ran(name):
        return
    result.ratio(name, side)
    theirs = np.memmap(out_of(bench, name) / "pixels", mode="r").reshape(len(images), -1)
    marks = np.array([image.ravel()[::_MARK_STEP] for image in images], np.float32)

    def nearest(other: Pixels) -> Pixels:
        return images[int(np.abs(marks - other[::_MARK_STEP]).sum(1).argmin())].ravel()

    psnr = _median_psnr((nearest(other), other) for other in theirs[:, : images[0].size])
    require(psnr > _SAME_PICTURE_PSNR, f"{name} made other images: {psnr:.0f} dB")
    result.checked.append(f"{name} has the same images to {psnr:.0f} dB, by another filter")
    if (note := f"The peer is {pinned('opencv', 'opencv-python-headless')}.") not in result.notes:
        result.notes.append(note)


def _median_psnr(pairs: Iterable[tuple[Pixels, Pixels]]) -> float:
    errors = [np.square(one.astype(np.float32) - other).mean() for one, other in pairs]
    return float(10 * np.log10(255**2 / max(float(np.median(errors)), 1e-6)))


def _examples_in(out: Path) -> Iterator[dict[str, list[Any]]]:
    for path in sorted(out.glob("*.tfrecord")):
        yield from examples(path)


def _image_of(example: dict[str, list[Any]]) -> Pixels:
    return np.frombuffer(example["image"][0], np.uint8)


def _both(exact: Path, fast: Path) -> Iterator[tuple[Pixels, Pixels]]:
    """Each image as the two builds have it. Their masks must be equal."""
    for files in paired_files(exact, fast, "*.tfrecord"):
        for one, other in zip(*map(examples, files), strict=True):
            require(
                all(one[key] == other[key] for key in _FEATURES[1:]), f"masks differ: {files[1]}"
            )
            yield _image_of(one), _image_of(other)


def _same_as_floor(exact: Path, floor: Path, record_bytes: int) -> str:
    written = [
        digest(b"".join(example[key][0] for key in _FEATURES)) for example in _examples_in(exact)
    ]
    raw = [
        digest(record.tobytes())
        for path in files_under(floor)
        for record in np.fromfile(path, np.uint8).reshape(-1, record_bytes)
    ]
    require(sorted(written) == sorted(raw), "the floor's pixels differ")
    return "every pixel equals the floor's"
