"""The face and imagenet jobs, which several cases run."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.data import sources
from benchmarks.floors.plain import size_of
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import MB


class Job(NamedTuple):
    """A pipeline with its source and parameters."""

    pipeline: str
    source: Path
    records: int
    params: dict[str, int]

    @property
    def flags(self) -> list[str]:
        return [f"--{key.replace('_', '-')}={value}" for key, value in self.params.items()]

    @property
    def title(self) -> str:
        size = size_of(self.source) / MB
        return f"{self.pipeline}, {self.records:,} records, {size:,.0f} MB, {' '.join(self.flags)}"


def face_job(
    bench: Bench,
    records: int = 1_150_000,
    identities: int = 17_000,
    chosen: int = 1_200,
    mean_bytes: int = sources.FACE_BYTES,
) -> Job:
    count = bench.scaled(records, least=10_000)
    share = count / records
    source = sources.faces(bench, count, round(identities * share), mean_bytes)
    return Job("face", source, count, {"identities": round(chosen * share), "clients": 10})


def imagenet_job(bench: Bench, mean_bytes: int = sources.PHOTO_BYTES) -> Job:
    classes = bench.scaled(1000, least=10)
    params = {
        "num_classes": classes // 10,
        "train_shards": bench.scaled(128),
        "val_shards": bench.scaled(16),
    }
    return Job("imagenet", sources.imagenet(bench, classes, mean_bytes), 32 * classes, params)
