"""A folder to tar shards. ShardWriter has no workers, so each core gets a writer of its own."""

import multiprocessing
from pathlib import Path

from webdataset import ShardWriter

from benchmarks.baselines.arguments import run
from benchmarks.baselines.labelled import SHARD_BYTES, Sample, slices


def write(pattern: str, samples: list[Sample]) -> None:
    with ShardWriter(pattern, maxsize=SHARD_BYTES, verbose=0) as writer:
        for name, label in samples:
            path = Path(name)
            writer.write({"__key__": path.stem, "jpg": path.read_bytes(), "cls": label})


def convert(source: Path, out: Path, cores: int) -> None:
    tasks = [(f"{out}/train-{n}-%06d.tar", own) for n, own in enumerate(slices(source, cores))]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.starmap(write, tasks)


if __name__ == "__main__":
    run(convert)
