"""Time the partition schemes on ImageNet-sized labels, beside Flower Datasets.

Needs shardsmith and flwr-datasets in one environment. Run: python -m benchmarks.partition
"""

import argparse
import json
import platform
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.partition import partition

CLASSES, ALPHA, FEW_CLIENTS, MANY_CLIENTS = 1000, 0.5, 100, 10_000


def seconds(
    run: Callable[[], Sequence[Any]], clients: int, samples: int, repeats: int
) -> list[float]:
    """The times of a partition, each of which must place every sample once."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        parts = run()
        times.append(time.perf_counter() - start)
        placed = np.sort(np.concatenate(parts))
        if len(parts) != clients or not np.array_equal(placed, np.arange(samples)):
            raise SystemExit("a partition lost or repeated samples")
    return times


def flower(labels: Ints) -> Callable[[], Sequence[Any]]:
    """Flower's index lists. Its reading of the label column is timed; making the table is not."""
    from datasets import Dataset
    from flwr_datasets.partitioner import DirichletPartitioner

    dataset = Dataset.from_dict({"label": labels})

    def run() -> Sequence[Any]:
        partitioner = DirichletPartitioner(
            FEW_CLIENTS, "label", ALPHA, min_partition_size=1, self_balancing=False, shuffle=False
        )
        partitioner.dataset = dataset
        partitioner.load_partition(0)  # settles the indices of every client
        return list(partitioner._partition_id_to_indices.values())

    return run


def every_scheme(samples: int, rng: np.random.RandomState) -> dict[str, dict[str, Any]]:
    """The arguments of `partition` for each row of the table."""
    writers = np.char.add("writer", rng.randint(0, 2 * MANY_CLIENTS, samples).astype(str))
    shares = rng.dirichlet(np.ones(MANY_CLIENTS), CLASSES).T
    return {
        "iid": {},
        "iid, lognormal sizes": {"sizes": "lognormal:1"},
        "dirichlet, alpha 0.0001": {"alpha": 1e-4},
        "dirichlet, alpha 0.5": {"alpha": ALPHA},
        "dirichlet, alpha 10,000": {"alpha": 1e4},
        "dirichlet, balanced": {"balance": True},
        "dirichlet, target skew 0.95": {"target_skew": 0.95},
        "inner-dirichlet": {},
        "pathological, 5 classes each": {"classes_per_client": 5},
        "shard": {},
        "distribution, dense shares": {"matrix": shares},
        "by-class, 85,742 classes": {"labels": rng.randint(0, 85_742, samples)},
        "natural, 20,000 names": {"by": writers},
        "continuous": {"by": rng.random_sample(samples), "strictness": 0.5},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_281_167)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-flower", action="store_true", help="time only shardsmith")
    parser.add_argument("--json", type=Path, help="where to write every time")
    args = parser.parse_args()
    rng = np.random.RandomState(0)
    labels = np.sort(rng.randint(0, CLASSES, args.samples))  # as a folder of classes lists them
    timed = partial(seconds, samples=args.samples, repeats=args.repeats)

    print(
        f"{args.samples:,} labels in {CLASSES:,} classes; median of {args.repeats}; "
        f"Python {platform.python_version()}, NumPy {np.__version__}.\n\n"
        f"| Dirichlet({ALPHA}), {FEW_CLIENTS} clients | seconds | relative |\n| --- | ---: | ---: |"
    )
    few = {
        "shardsmith": timed(
            lambda: partition(labels, "dirichlet", clients=FEW_CLIENTS), FEW_CLIENTS
        )
    }
    if not args.no_flower:
        few[f"Flower Datasets {version('flwr-datasets')}"] = timed(flower(labels), FEW_CLIENTS)
    for name, times in few.items():
        print(f"| {name} | {median(times):.2f} | {median(times) / median(few['shardsmith']):.0f} |")

    print(f"\n| scheme, {MANY_CLIENTS:,} clients | seconds |\n| --- | ---: |")
    many = {}
    for title, own in every_scheme(args.samples, rng).items():
        scheme = title.split(",")[0]
        arguments: dict[str, Any] = {"labels": labels, "scheme": scheme, "clients": MANY_CLIENTS}
        arguments |= own
        many[title] = timed(partial(partition, **arguments), MANY_CLIENTS)
        print(f"| {title} | {median(many[title]):.2f} |", flush=True)
    if args.json:
        args.json.write_text(json.dumps([few, many]))


if __name__ == "__main__":
    main()
