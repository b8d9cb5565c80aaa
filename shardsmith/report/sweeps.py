"""The table of a sweep."""

import csv
from dataclasses import dataclass
from pathlib import Path

from shardsmith.pipelines.sweep import TABLE


@dataclass(frozen=True)
class Trial:
    name: str
    alpha: str
    seed: str
    clients: int
    skew: float
    sizes: tuple[float, ...]  # the least, the median and the largest
    moved: int


def trials_of(folder: Path) -> list[Trial]:
    """Nothing if the table is damaged: the findings say so."""
    try:
        with (folder / TABLE).open(encoding="utf-8", newline="") as file:
            return [_trial(row) for row in csv.DictReader(file)]
    except (OSError, csv.Error, KeyError, TypeError, ValueError):
        return []


def _trial(row: dict[str, str]) -> Trial:
    return Trial(
        row["name"],
        row["alpha"].removesuffix(".0"),
        row["seed"],
        int(row["clients"]),
        float(row["skew"]),
        tuple(float(row[f"{which}_size"]) for which in ("min", "median", "max")),
        int(row["moved"]),
    )
