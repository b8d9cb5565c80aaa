"""Holdouts for an index without content digests."""

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, boundaries, ranges
from shardsmith.core.errors import DataError
from shardsmith.policy.counting import floor_share, numbered, shuffled_within, stable_order
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams

Mask = NDArray[np.bool_]

# Keeps the holdouts' stream apart from the partition's when both seeds are the same number.
_HOLDOUT_STREAM = 1


def hold_out(classes: Ints, groups: Ints | None, params: HoldoutParams) -> tuple[Mask, Mask]:
    """Mark the validation and the test samples. The first does not depend on the second."""
    rng = RandomState([params.holdout_seed, _HOLDOUT_STREAM])
    val, test = np.zeros((2, len(classes)), bool)
    for name, share, held in (("val", params.val, val), ("test", params.test, test)):
        if not share:
            continue
        rows = np.flatnonzero(~val)
        wanted = int(floor_share(np.array([len(classes)]), share)[0])
        if not wanted:
            raise DataError(
                f"{name} is {share}, which of {len(classes):,} samples is less than one. "
                "Raise it, or set it to 0."
            )
        if groups is None:
            quotas = _quotas(np.bincount(classes), np.bincount(classes[rows]), share, wanted, rng)
            held[rows[_pick(classes[rows], quotas, rng)]] = True
        else:
            held[rows] = _pick_groups(classes[rows], groups[rows], wanted, rng)
        if not held.any():
            left = "one sample of each class" if groups is None else f"one {params.group_by}"
            raise DataError(
                f"{name} is {share}, but only {left} is left, and training needs it. "
                f"Set {name} to 0{'' if groups is None else ', or change group_by'}."
            )
    return val, test


def _quotas(sizes: Ints, left: Ints, share: float, wanted: int, rng: RandomState) -> Ints:
    """Each class's share, rounded down or up to make the total; never a class's last sample."""
    quotas = np.minimum(floor_share(sizes, share), left - 1)
    order = np.lexsort((rng.random_sample(len(sizes)), quotas - sizes * share))
    quotas[order[(quotas < left - 1)[order]][: wanted - quotas.sum()]] += 1
    return quotas


def _pick(classes: Ints, quotas: Ints, rng: RandomState) -> Ints:
    return shuffled_within(classes, rng)[ranges(boundaries(np.bincount(classes))[:-1], quotas)]


def hold_out_on_clients(
    owners: Ints, classes: Ints, groups: Ints | None, params: PartitionParams, rng: RandomState
) -> Mask:
    """Mark the samples that are in their client's test set."""
    share, held = params.client_test, np.zeros(len(owners), bool)
    if not share:
        return held
    rows = np.flatnonzero(owners >= 0)
    if groups is None:
        held[rows[_spread(owners[rows], classes[rows], share, rng)]] = True
    else:
        held[rows] = _whole_groups(owners[rows], groups[rows], params, rng)
    if not held.any():
        raise DataError(
            f"client_test is {share}, but no client has enough "
            f"{'samples' if groups is None else 'groups'} to set any aside. "
            f"{'Raise it' if groups is None else 'Change group_by'}, or lower clients."
        )
    return held


def _spread(owners: Ints, classes: Ints, share: float, rng: RandomState) -> Ints:
    """Even steps through each client's samples in class order, so that each class has its share."""
    order = shuffled_within(classes, rng)
    order = order[stable_order(owners[order])]
    sizes = np.bincount(owners)
    quotas = floor_share(sizes, share)
    offsets = (rng.random_sample(len(sizes)) * sizes).astype(np.int64)
    client = np.repeat(np.arange(len(sizes)), quotas)
    steps = ranges(np.zeros_like(quotas), quotas) * sizes[client] + offsets[client]
    return order[boundaries(sizes)[client] + np.floor_divide(steps, quotas[client])]


def _whole_groups(owners: Ints, groups: Ints, params: PartitionParams, rng: RandomState) -> Mask:
    """A group is test data on all of its clients or on none, so nothing leaks through averaging."""
    wanted = int(floor_share(np.array([len(owners)]), params.client_test)[0])
    held = _pick_groups(owners, groups, wanted, rng)
    starved = np.bincount(owners[~held], minlength=owners.max() + 1) < params.min_size
    return held & ~np.isin(groups, groups[starved[owners]])


def _pick_groups(strata: Ints, groups: Ints, wanted: int, rng: RandomState) -> Mask:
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
