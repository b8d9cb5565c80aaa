"""`shardsmith duplicates` at CIFAR-10's size, and its search at ten times as many signatures."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.data.clouds import COPIED_ONE_IN, clouds
from benchmarks.data.sources import kept
from benchmarks.harness.bench import Bench, shardsmith
from benchmarks.harness.race import OURS, Side, race
from benchmarks.harness.results import Cost, Result, require


@kept
def cloudy_cifar(bench: Bench, folder: Path, per_batch: int) -> None:
    """CIFAR-10's binary form, with a known number of near duplicates."""
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir()
    names = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
    for name, grey in zip(names, clouds(6 * per_batch).reshape(6, per_batch, -1), strict=True):
        labels = (np.arange(per_batch) // 2 % 10).astype(np.uint8)
        np.column_stack([labels, grey, grey, grey]).tofile(batches / name)


def duplicates(bench: Bench) -> Iterator[Result]:
    per_batch = bench.scaled(10_000, least=100)
    count, source, out = 6 * per_batch, cloudy_cifar(bench, per_batch), bench.scratch / "pairs.csv"
    side = Side(OURS, OURS, shardsmith("duplicates", source, "--out", out, "--quiet"), source)
    result = race(bench, f"duplicates, {count:,} images in CIFAR-10's batches", [side])
    result.add("time", result.median(OURS), "s", most=60)
    found, planted = len(out.read_text().splitlines()) - 1, count // COPIED_ONE_IN
    require(abs(found - planted) <= planted / 20, f"{found} pairs are listed, not {planted}")
    result.checked.append(f"{found:,} pairs are listed, and {planted:,} were planted")
    yield result

    result = Result("the search alone", notes=["Timed inside one process, without its imports."])
    for size in (count, 10 * count):
        command = (sys.executable, "-m", "benchmarks.duplicates", size)
        runs = [json.loads(bench.run(command)) for _ in range(bench.repeats)]
        result.runs[f"{size:,} signatures"] = [Cost(each["seconds"]) for each in runs]
        result.add(f"planted pairs found, {size:,}", 100 * runs[0]["recall"], "%", least=95)
    few, many = result.runs
    result.ratio(many, few, most=15)
    yield result
