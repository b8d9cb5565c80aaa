"""Stratified holdouts: validation and test for everyone, and a test set on each client."""

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, boundaries, ranges
from shardsmith.core.errors import DataError
from shardsmith.policy.partition_params import HoldoutParams
from shardsmith.policy.schemes.counting import floor_share, shuffled_within, stable_order
from shardsmith.policy.schemes.groups import pick_groups
from shardsmith.policy.schemes.request import Request

Mask = NDArray[np.bool_]


def hold_out(
    classes: Ints, groups: Ints | None, params: HoldoutParams, rng: np.random.RandomState
) -> tuple[Mask, Mask]:
    """Which samples are validation, and which test. The first does not depend on the second."""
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
            held[rows] = pick_groups(classes[rows], groups[rows], wanted, rng)
        if not held.any():
            left = "one sample of each class" if groups is None else f"one {params.group_by}"
            raise DataError(
                f"{name} is {share}, but only {left} is left, and training needs it. "
                f"Set {name} to 0{'' if groups is None else ', or change group_by'}."
            )
    return val, test


def _quotas(sizes: Ints, left: Ints, share: float, wanted: int, rng: np.random.RandomState) -> Ints:
    """Each class's share, rounded down or up to make the total; never a class's last sample."""
    quotas = np.minimum(floor_share(sizes, share), left - 1)
    order = np.lexsort((rng.random_sample(len(sizes)), quotas - sizes * share))
    quotas[order[(quotas < left - 1)[order]][: wanted - quotas.sum()]] += 1
    return quotas


def _pick(classes: Ints, quotas: Ints, rng: np.random.RandomState) -> Ints:
    return shuffled_within(classes, rng)[ranges(boundaries(np.bincount(classes))[:-1], quotas)]


def client_test(request: Request, owners: Ints, groups: Ints | None) -> Mask:
    """Which samples are in their client's test set."""
    share, held = request.params.client_test, np.zeros(len(owners), bool)
    if not share:
        return held
    rows = np.flatnonzero(owners >= 0)
    if groups is None:
        held[rows[_spread(request, owners[rows], request.classes[rows])]] = True
    else:
        held[rows] = _whole_groups(request, owners[rows], groups[rows])
    if not held.any():
        raise DataError(
            f"client_test is {share}, but no client has enough "
            f"{'samples' if groups is None else 'groups'} to set any aside. "
            f"{'Raise it' if groups is None else 'Change group_by'}, or lower clients."
        )
    return held


def _spread(request: Request, owners: Ints, classes: Ints) -> Ints:
    """Even steps through each client's samples in class order, so that each class has its share."""
    order = shuffled_within(classes, request.rng)
    order = order[stable_order(owners[order])]
    sizes = np.bincount(owners)
    quotas = floor_share(sizes, request.params.client_test)
    offsets = (request.rng.random_sample(len(sizes)) * sizes).astype(np.int64)
    client = np.repeat(np.arange(len(sizes)), quotas)
    steps = ranges(np.zeros_like(quotas), quotas) * sizes[client] + offsets[client]
    return order[boundaries(sizes)[client] + np.floor_divide(steps, quotas[client])]


def _whole_groups(request: Request, owners: Ints, groups: Ints) -> Mask:
    """A group is test data on all of its clients or on none, so nothing leaks through averaging."""
    wanted = int(floor_share(np.array([len(owners)]), request.params.client_test)[0])
    held = pick_groups(owners, groups, wanted, request.rng)
    starved = np.bincount(owners[~held], minlength=request.clients) < request.params.min_size
    return held & ~np.isin(groups, groups[starved[owners]])
