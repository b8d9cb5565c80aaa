"""Hold out whole groups, spread over the strata as evenly as their sizes allow."""

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.policy.schemes.counting import numbered, shuffled_within


def pick_groups(
    strata: Ints, groups: Ints, wanted: int, rng: np.random.RandomState
) -> NDArray[np.bool_]:
    """Mark about ``wanted`` samples: of two or more groups at least one, and never all."""
    groups = numbered(groups)[1]
    sizes, home = np.bincount(groups), _commonest(strata, groups)
    order = shuffled_within(home, rng)
    # Each stratum keeps a group, unless strata and groups are so alike that too little is left.
    spare = np.diff(home[order], prepend=-1) == 0
    if sizes[order[spare]].sum() < wanted:
        order = rng.permutation(len(sizes))
        spare = np.arange(len(sizes)) > 0
    taken = np.zeros(len(sizes), bool)
    # Walk the groups, and take one whenever that brings the holdout nearer to its share so far.
    share, owed = wanted / len(groups), 0.0
    for group, size, free in zip(order.tolist(), sizes[order].tolist(), spare, strict=True):
        owed += share * size
        if free and owed >= size / 2:
            taken[group] = True
            owed -= size
    if spare.any() and not taken.any():
        taken[order[spare][np.abs(sizes[order[spare]] - wanted).argmin()]] = True
    return taken[groups]


def _commonest(strata: Ints, groups: Ints) -> Ints:
    """The stratum with the most samples in each group."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups.astype(np.int64) * width + strata, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    commonest: Ints = pairs[np.diff(pairs // width, prepend=-1) > 0] % width
    return commonest
