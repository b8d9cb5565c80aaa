"""A folder to Arrow by `imagefolder` and `save_to_disk`, with an empty cache."""

import tempfile
from pathlib import Path

from datasets import load_dataset

from benchmarks.baselines.arguments import run


def convert(source: Path, out: Path, cores: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        dataset = load_dataset("imagefolder", data_dir=str(source), cache_dir=cache)
        dataset.save_to_disk(out, num_proc=cores)


if __name__ == "__main__":
    run(convert)
