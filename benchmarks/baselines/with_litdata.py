"""A folder to LitData chunks, with a worker on each core."""

from pathlib import Path

from litdata import optimize

from benchmarks.baselines.arguments import run
from benchmarks.baselines.labelled import SHARD_BYTES, Sample, samples


def load(sample: Sample) -> dict[str, bytes | int]:
    return {"image": Path(sample[0]).read_bytes(), "label": sample[1]}


def convert(source: Path, out: Path, cores: int) -> None:
    optimize(
        load,
        samples(source),
        output_dir=str(out),
        chunk_bytes=SHARD_BYTES,
        num_workers=cores,
        start_method="fork",  # by default each worker would import PyTorch again
    )


if __name__ == "__main__":
    run(convert)
