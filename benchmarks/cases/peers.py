"""A folder of classes to shards, beside the other tools that do it."""

import hashlib
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.ipc

from benchmarks.baselines.labelled import SHARD_BYTES, samples
from benchmarks.data import sources
from benchmarks.harness.bench import CORES, Bench, pinned, python_of
from benchmarks.harness.race import (
    FLOOR,
    OURS,
    PEER,
    baseline,
    compare_with_baseline,
    ours,
    out_of,
    plain_floor,
    race,
)
from benchmarks.harness.release import RELEASE, as_released
from benchmarks.harness.results import MB, Result, require

# Each peer's environment and package.
_PEERS = {
    "webdataset": ("webdataset", "webdataset"),
    "litdata": ("peers", "litdata"),
    "mosaic": ("peers", "mosaicml-streaming"),
}


def folder_to_shards(bench: Bench) -> Iterator[Result]:
    count = bench.scaled(10_000, least=100)
    source = sources.tree(bench, count, 100, sources.PHOTO_BYTES)
    peers = {peer: pinned(*where) for peer, where in _PEERS.items()}
    flags = ["--format=webdataset", f"--max-bytes={SHARD_BYTES}"]
    sides = [
        side := ours(bench, "split", source, *flags, "--quick"),
        *as_released(bench, side, "--quick"),
        ours(bench, "split", source, *flags, name=f"{OURS}, decoding every image"),
        plain_floor(bench, source),
    ]
    for peer, name in peers.items():
        sides += baseline(bench, _PEERS[peer][0], f"with_{peer}", source, name=name, role=PEER)
    title = (
        f"split --quick, {count:,} JPEGs to shards of {SHARD_BYTES // MB} MB, {CORES} workers each"
    )
    result = race(bench, title, sides)
    result.ratio(OURS, RELEASE, most=1.35)
    result.ratio(OURS, FLOOR)
    expected = sorted(_line(label, Path(path).read_bytes()) for path, label in samples(source))
    for peer, name in {OURS: OURS, **peers}.items():
        if result.ran(name):
            found = sorted(_read_back(bench, peer, out_of(bench, name)))
            require(found == expected, f"{name} lost, repeated or changed samples")
            result.checked.append(f"{name} wrote each image once, untouched, with its label")
    for name in peers.values():
        compare_with_baseline(result, name, least=1)
    yield result


def folder_to_huggingface(bench: Bench) -> Iterator[Result]:
    count = bench.scaled(60_000, least=100)
    source = sources.tree(bench, count, 10, sources.CIFAR_BYTES)
    peer = pinned("huggingface", "datasets")
    sides = [
        ours(bench, "split", source, "--format=huggingface"),
        plain_floor(bench, source),
        *baseline(bench, "huggingface", "with_datasets", source, name=peer, role=PEER),
    ]
    result = race(bench, f"split, {count:,} JPEGs of CIFAR-10's size to huggingface", sides)
    result.ratio(OURS, FLOOR)
    result.notes.append("shardsmith decodes every image to check it; datasets decodes none.")
    expected = sorted(_line(label, Path(path).read_bytes()) for path, label in samples(source))
    for name in filter(result.ran, (OURS, peer)):
        found = sorted(_read_arrow(out_of(bench, name)))
        require(found == expected, f"{name} lost, repeated or changed samples")
        result.checked.append(f"{name} wrote each image once, untouched, with its label")
    compare_with_baseline(result, peer, least=8)
    yield result


def _read_arrow(out: Path) -> Iterator[str]:
    for path in out.glob("train/data-*.arrow"):
        for row in pyarrow.ipc.open_stream(path).read_all().to_pylist():
            yield _line(row["label"], row["image"]["bytes"])


def _line(label: int, image: bytes) -> str:
    return f"sample {label} {hashlib.sha1(image).hexdigest()}"


def _read_back(bench: Bench, peer: str, out: Path) -> Iterator[str]:
    if peer in ("litdata", "mosaic"):
        said = bench.run([python_of("peers"), "-m", "benchmarks.baselines.read_back", peer, out])
        yield from (line for line in said.splitlines() if line.startswith("sample "))
        return
    for path in out.glob("*.tar"):
        with tarfile.open(path) as tar:
            members = {each.name: file.read() for each in tar if (file := tar.extractfile(each))}
        for key in {name.partition(".")[0] for name in members}:
            yield _line(int(members[f"{key}.cls"]), members[f"{key}.jpg"])
