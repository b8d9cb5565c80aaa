"""Place new samples among samples that keep their places."""

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Floats, Ints, Mask
from shardsmith.policy.counting import count_pairs, floor_share, stable_order, sum_before, totals
from shardsmith.policy.groups import Groups
from shardsmith.policy.partitioners.base import Samples, SparseCounts, assign_counts, scale_rows
from shardsmith.policy.shares import as_typed

# The side of a sample. Where a group is on several, the highest is the one that a newcomer joins.
OPEN, TRAIN, CLIENT_TEST, VAL, TEST = range(5)


def join_sides(sides: Ints, groups: Ints) -> Ints:
    """Return ``sides``, with each open sample on the side of its group, if that has one."""
    of_group = np.zeros(int(groups.max()) + 1, sides.dtype)
    np.maximum.at(of_group, groups, sides)
    return np.where(sides == OPEN, of_group[groups], sides)


def keep_training(sides: Ints, groups: Ints, keys: Ints, strata: Ints) -> Ints:
    """Return ``sides``, with an open group in training for each stratum that has none there."""
    rows = np.flatnonzero((sides == OPEN) & ~np.isin(strata, strata[sides == TRAIN]))
    rows = rows[np.lexsort((keys[rows], np.bincount(groups)[groups[rows]]))]
    chosen = rows[np.unique(strata[rows], return_index=True)[1]]
    return np.where(np.isin(groups, groups[chosen]), TRAIN, sides)


def fill_holdout(
    sides: Ints, side: int, share: float, groups: Ints, keys: Ints, classes: Ints
) -> Mask:
    """Mark the open samples that bring a holdout nearest to ``share`` of each class."""
    is_held = (sides == side).astype(np.int64)
    lacking = share * np.bincount(classes) - totals(classes, is_held)
    missing = int(len(sides) * as_typed(share)) - int(is_held.sum())
    return _fill(sides == OPEN, groups, keys, classes, lacking, missing)


def fill_client_tests(sides: Ints, share: float, groups: Ints, keys: Ints, owners: Ints) -> Mask:
    """Mark the open samples that bring each client's test set to ``share``, and to at least one."""
    is_held = (sides == CLIENT_TEST).astype(np.int64)
    lacking = np.maximum(floor_share(np.bincount(owners), share), 1) - totals(owners, is_held)
    return _fill(sides == OPEN, groups, keys, owners, lacking.astype(np.float64), len(sides))


def follow_shares(strata: Ints, old_strata: Ints, old_owners: Ints, rng: RandomState) -> Ints:
    """Return a client for each of ``strata``, or `NO_CLIENT` if no old sample has its stratum.

    Each client's share of a stratum is what it was, rounded up or down without bias.
    """
    count = int(max(strata.max(initial=0), old_strata.max(initial=0))) + 1
    stock = np.bincount(strata, minlength=count)
    held = SparseCounts(*count_pairs(old_strata, old_owners))
    dealt = scale_rows(held, stock, rng)
    return assign_counts(Samples(strata, stock, np.arange(count), {}, None, None), dealt, rng)


def _fill(
    is_open: Mask, groups: Ints, keys: Ints, strata: Ints, lacking: Floats, missing: int
) -> Mask:
    """Take whole groups where their strata lack the most, until ``missing`` samples are taken."""
    is_taken, rows = np.zeros_like(is_open), np.flatnonzero(is_open)
    if len(rows):
        found = Groups.of(groups[rows], keys[rows], strata[rows])
        order = stable_order(found.strata)
        # A group fits if taking it leaves the count no further from its aim.
        order = order[found.sizes[order] - 1 < 2 * lacking[found.strata[order]]]
        own, sizes = found.strata[order], found.sizes[order]
        room = lacking[own] - sum_before(own, sizes) - (sizes - 1) / 2
        queue = np.lexsort((order, -room))
        queue = queue[room[queue] > 0]
        queue = queue[np.cumsum(sizes[queue]) - sizes[queue] / 2 < missing]
        is_taken[rows] = found.mark(order[queue])
    return is_taken
