"""Draw the images of docs/partitions.md: python docs/figures/draw_partitions.py [FOLDER]."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.partition import partition
from shardsmith.policy.skew import skew_of_counts

CLASSES, CLIENTS, PER_CLASS = 10, 6, 300
LABELS = np.repeat(np.arange(CLASSES), PER_CLASS)
# Place and area carry everything, so one colour does. Both stand out from white and from black.
INK, FILL = "#7a828c", "#2b8cc4"
CELL, LEFT, TOP, RIGHT, BOTTOM = 22, 30, 34, 44, 22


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


def text(x: float, y: float, words: object, more: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{more}>{words}</text>'


def image(name: str, table: Ints) -> str:
    """Clients by classes. A square's area is its count, and a whole class fills its cell."""
    right, bottom = LEFT + CLASSES * CELL, TOP + CLIENTS * CELL
    rows, columns = np.nonzero(table)
    skew = skew_of_counts(rows, columns, table[rows, columns])
    squares = []
    for row, column in zip(rows, columns, strict=True):
        side = (CELL - 2) * (table[row, column] / PER_CLASS) ** 0.5
        x, y = LEFT + (column + 0.5) * CELL - side / 2, TOP + (row + 0.5) * CELL - side / 2
        squares.append(f"M{x:.1f} {y:.1f}h{side:.1f}v{side:.1f}h-{side:.1f}z")
    grid = [f"M{LEFT} {y}H{right}" for y in range(TOP, bottom + 1, CELL)]
    grid += [f"M{x} {TOP}V{bottom}" for x in range(LEFT, right + 1, CELL)]
    words = [
        text((LEFT + right) / 2, 12, "class"),
        text(-(TOP + bottom) / 2, 11, "client", ' transform="rotate(-90)"'),
        text(right + RIGHT / 2, TOP - 6, "size"),
        text((LEFT + right) / 2, bottom + 16, f"skew {skew:.2f}"),
        *(text(LEFT + (column + 0.5) * CELL, TOP - 6, column) for column in range(CLASSES)),
    ]
    for row, size in enumerate(table.sum(axis=1)):
        y = TOP + row * CELL + 15
        words += [text(LEFT - 9, y, row), text(right + RIGHT / 2, y, size)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right + RIGHT}" '
        f'height="{bottom + BOTTOM}" viewBox="0 0 {right + RIGHT} {bottom + BOTTOM}" role="img">\n'
        f"<title>{name}: samples by client and class</title>\n"
        f'<path d="{"".join(grid)}" stroke="{INK}" stroke-opacity=".3"/>\n'
        f'<path d="{"".join(squares)}" fill="{FILL}"/>\n'
        f'<g font-family="sans-serif" font-size="12" text-anchor="middle" fill="{INK}">'
        f"{''.join(words)}</g>\n</svg>\n"
    )


def main(folder: Path) -> None:
    for name, arguments in examples().items():
        parts = partition(LABELS, clients=CLIENTS, **arguments)
        table = np.array([np.bincount(LABELS[part], minlength=CLASSES) for part in parts])
        (folder / f"partition-{name}.svg").write_text(image(name, table), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
