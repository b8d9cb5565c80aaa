"""Skew: how far the clients' label distributions are from that of all clients together."""

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.schemes.counting import numbered, totals

DECIMALS = 4


def skew_of_counts(clients: Ints, labels: Ints, counts: Ints) -> float:
    """The size-weighted mean total-variation distance, rounded. 0 is IID.

    The arguments are a sparse table: client ``clients[i]`` has ``counts[i]`` samples with the
    label ``labels[i]``. No pair of client and label may occur twice.
    """
    counts = counts.astype(np.int64)
    samples = int(counts.sum())
    if not samples:
        return 0.0
    rows, columns = numbered(clients.astype(np.int64))[1], numbered(labels.astype(np.int64))[1]
    # The distance is the sum of the shares' excesses, which only occupied cells can have. In whole
    # numbers it does not depend on the order of adding.
    excess = counts * samples - totals(rows, counts)[rows] * totals(columns, counts)[columns]
    return round(int(np.maximum(excess, 0).sum()) / samples**2, DECIMALS)


def skew(owners: Ints, labels: Ints) -> float:
    """The skew, given each sample's client (-1 for none) and label."""
    owned = owners >= 0
    distinct, classes = numbered(labels[owned].astype(np.int64, copy=False))
    width = max(len(distinct), 1)
    pairs, counts = np.unique(owners[owned].astype(np.int64) * width + classes, return_counts=True)
    return skew_of_counts(pairs // width, pairs % width, counts)
