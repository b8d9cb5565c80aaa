"""A folder to MDS shards: a writer on each core, then one index, as MosaicML advises."""

import multiprocessing
from pathlib import Path

from streaming import MDSWriter
from streaming.base.util import merge_index

from benchmarks.baselines.arguments import run
from benchmarks.baselines.labelled import SHARD_BYTES, Sample, slices


def write(folder: str, samples: list[Sample]) -> None:
    columns = {"image": "bytes", "label": "int"}
    with MDSWriter(out=folder, columns=columns, size_limit=SHARD_BYTES) as writer:
        for name, label in samples:
            writer.write({"image": Path(name).read_bytes(), "label": label})


def convert(source: Path, out: Path, cores: int) -> None:
    tasks = [(f"{out}/{n}", own) for n, own in enumerate(slices(source, cores))]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        pool.starmap(write, tasks)
    merge_index(str(out), keep_local=True)


if __name__ == "__main__":
    run(convert)
