"""Skew: how far the clients' label distributions are from that of all clients together."""

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.schemes.counting import compact, numbered, totals

DECIMALS = 4

_CELLS_AT_ONCE = 2**18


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
