"""Draw the images of docs/partitions.md, as `shardsmith plot` would.

python docs/figures/draw_partitions.py [FOLDER]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.recount import counts_of
from shardsmith.policy.partition import partition
from shardsmith.report.class_counts import ClassNames, count_classes
from shardsmith.report.figure import draw
from shardsmith.report.panels import Panel

CLASSES, CLIENTS, PER_CLASS = 10, 6, 300
LABELS = np.repeat(np.arange(CLASSES), PER_CLASS)


def examples() -> dict[str, dict[str, Any]]:
    """The arguments of `partition` for each image."""
    rng = np.random.RandomState(0)
    # Made-up columns that go with the label, as a hospital or an age often does.
    site = (LABELS * 0.6 + rng.normal(0, 0.8, len(LABELS))).clip(0, CLIENTS - 1).astype(int)
    age = 20 + 5 * LABELS + rng.normal(0, 3, len(LABELS))
    matrix = np.zeros((CLIENTS, CLASSES))
    matrix[0] = 0.2
    matrix[1:] = np.repeat(np.eye(CLIENTS - 1), 2, axis=1) * 0.8
    return {
        "iid": {"scheme": "iid"},
        "iid-linear": {"scheme": "iid", "sizes": "linear"},
        "dirichlet": {"scheme": "dirichlet", "alpha": 0.5},
        "dirichlet-balance": {"scheme": "dirichlet", "alpha": 0.5, "balance": True},
        "inner-dirichlet": {"scheme": "inner-dirichlet", "alpha": 0.5},
        "pathological": {"scheme": "pathological", "classes_per_client": 3},
        "extended-dirichlet": {"scheme": "extended-dirichlet", "classes_per_client": 4, "alpha": 1},
        "shard": {"scheme": "shard"},
        "distribution": {"scheme": "distribution", "matrix": matrix},
        "by-class": {"scheme": "by-class"},
        "natural": {"scheme": "natural", "by": site},
        "continuous": {"scheme": "continuous", "by": age, "strictness": 0.7},
    }


def panel_of(name: str, arguments: dict[str, Any]) -> Panel:
    parts = partition(LABELS, clients=CLIENTS, **arguments)
    counts = [counts_of(("train", client), LABELS[part]) for client, part in enumerate(parts)]
    table = count_classes(counts, ClassNames([]))
    assert table
    return Panel(name, table)


def main(folder: Path) -> None:
    for name, arguments in examples().items():
        (folder / f"partition-{name}.svg").write_bytes(draw([panel_of(name, arguments)], "svg"))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
