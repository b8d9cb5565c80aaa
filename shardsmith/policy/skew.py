"""Skew: how far the clients' label distributions are from that of all clients together."""

import math
from collections.abc import Callable

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.policy.counting import compact, numbered, totals

DECIMALS = 4

_CELLS_AT_ONCE = 2**18
_TOLERANCE = 0.02
_CLOSE_ENOUGH = 0.005
_HALVINGS = 12
_MOST_PROBES, _SAMPLES_PROBED = 400, 10_000_000
_PROBE_STEP = 0.01  # in decades


def skew_of_counts(clients: Ints, labels: Ints, counts: Ints) -> float:
    """The size-weighted mean total-variation distance, rounded. 0 is IID.

    The arguments are a sparse table: client ``clients[i]`` has ``counts[i]`` samples with the
    label ``labels[i]``. No pair of client and label may occur twice.
    """
    if not (samples := int(counts.sum())):
        return 0.0
    rows, columns = numbered(clients)[1], numbered(labels)[1]
    of_row, of_column = totals(rows, counts), totals(columns, counts)
    # The distance is the sum of the shares' excesses, which only occupied cells can have. In whole
    # numbers it does not depend on the order of adding.
    excess = 0
    for start in range(0, len(counts), _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        fair = of_row[rows[some]] * of_column[columns[some]]
        excess += int(np.maximum(counts[some].astype(np.int64) * samples - fair, 0).sum())
    return round(excess / samples**2, DECIMALS)


def skew(owners: Ints, labels: Ints) -> float:
    """The skew, given each sample's client (-1 for none) and label."""
    return skew_of_counts(*_cells(owners, labels))


def _cells(owners: Ints, labels: Ints) -> tuple[Ints, Ints, Ints]:
    distinct, classes = numbered(labels)
    width = max(len(distinct), 1)
    pairs = compact(owners.astype(np.int64) * width + classes)[owners >= 0]
    pairs.sort()
    starts = compact(np.flatnonzero(np.diff(pairs, prepend=pairs[:1] - 1)))
    return (
        pairs[starts] // width,
        pairs[starts] % width,
        compact(np.diff(starts, append=len(pairs))),
    )


def find_alpha(
    skew_at: Callable[[float], float], target: float, bounds: tuple[float, float], samples: int
) -> float:
    """An alpha of three digits whose skew is within 0.02 of the target."""
    tried: dict[float, float] = {}

    def miss(exponent: float) -> float:
        alpha = min(max(float(f"{10**exponent:.3g}"), bounds[0]), float(bounds[1]))
        if alpha not in tried:
            tried[alpha] = skew_at(alpha)
        return round(tried[alpha] - target, 6)

    low, high = math.log10(bounds[0]), math.log10(bounds[1])
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if abs(miss(middle)) <= _CLOSE_ENOUGH:
            break
        low, high = (middle, high) if miss(middle) > 0 else (low, middle)
    # With few clients or classes, skew jumps about from one alpha to the next: look to both sides.
    for probe in range(1, min(_MOST_PROBES, _SAMPLES_PROBED // samples) + 1):
        if any(round(abs(skew - target), 6) <= _TOLERANCE for skew in tried.values()):
            break
        miss(middle + (-1) ** probe * _PROBE_STEP * ((probe + 1) // 2))
    best = min(tried, key=lambda alpha: abs(tried[alpha] - target))
    if round(abs(tried[best] - target), 6) <= _TOLERANCE:
        return best
    miss(-math.inf), miss(math.inf)
    raise DataError(
        f"target_skew is {target}, but with these labels and clients the skew ranges from "
        f"{min(tried.values()):.3f} to {max(tried.values()):.3f}, and the nearest found is "
        f"{tried[best]:.3f}. Change target_skew, clients or seed."
    )
