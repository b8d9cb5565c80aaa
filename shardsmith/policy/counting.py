"""Sorting and sharing out whole numbers, with the same result on every NumPy."""

import math

import numpy as np

from shardsmith.core.arrays import Floats, Ints, Ragged, boundaries
from shardsmith.policy.shares import as_typed

# Shares that miss 1 by no more than this were rounded, as in 0.333 three times.
ROUNDING = 0.002

_RADIX_BITS = 16


def compact(values: Ints) -> Ints:
    """The same values in 32 bits if they fit, which halves the memory of a long column."""
    fits = values.min(initial=0) >= -(2**31) and values.max(initial=0) < 2**31
    return values.astype(np.int32, copy=False) if fits else values


def stable_order(keys: Ints) -> Ints:
    """A stable argsort of keys from 0 to 2**32. NumPy sorts 16 bits at a time in linear time."""
    order = compact(np.argsort(keys.astype(np.uint16), kind="stable"))
    if keys.max(initial=0) >> _RADIX_BITS:
        high = (keys >> _RADIX_BITS).astype(np.uint16)[order]
        order = order[compact(np.argsort(high, kind="stable"))]
    return order


def shuffled_within(keys: Ints, rng: np.random.RandomState) -> Ints:
    """The places of ``keys`` in ascending order of key, with ties in random order."""
    shuffled = compact(rng.permutation(len(keys)))
    return shuffled[stable_order(keys[shuffled])]


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """The distinct non-negative values in order, and each value's place among them."""
    if values.max(initial=0) > 2 * len(values):
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, compact(places)
    present = np.bincount(values) > 0
    return np.flatnonzero(present), compact(np.cumsum(present) - 1)[values]


def totals(keys: Ints, counts: Ints, length: int = 0) -> Ints:
    """The sum of ``counts`` for each key."""
    return np.bincount(keys, counts, length).astype(np.int64)


def count_pairs(rows: Ints, columns: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs of row and column in ascending order, and how often each occurs."""
    width = int(columns.max(initial=0)) + 1
    pairs, counts = np.unique(rows.astype(np.int64) * width + columns, return_counts=True)
    return pairs // width, pairs % width, counts


def sum_before(sorted_keys: Ints, counts: Ints) -> Ints:
    """For each item, the sum of the counts of the earlier items with its key."""
    return boundaries(counts)[:-1] - boundaries(totals(sorted_keys, counts))[sorted_keys]


def run_numbers(sizes: Ints) -> Ints:
    """0 for each item of the first run, 1 for each of the second, and so on."""
    return np.repeat(np.arange(len(sizes)), sizes)


def floor_share(counts: Ints, share: float) -> Ints:
    """floor(count * share) in exact decimal: 0.29 of 100 is 29."""
    exact = as_typed(share)
    distinct, places = numbered(counts)
    return np.array([int(count * exact) for count in distinct.tolist()], np.int64)[places]


def apportion(weights: Floats, total: int) -> Ints:
    """Whole numbers in proportion to the weights that add up to ``total`` (largest remainder)."""
    exact = weights * (total / math.fsum(weights.tolist()))
    sizes: Ints = np.floor(exact).astype(np.int64)
    sizes[np.argsort(sizes - exact, kind="stable")[: total - sizes.sum()]] += 1
    return sizes


def counts_for_shares(shares: Floats, available: int) -> Ints:
    """Whole numbers that are these shares of ``available``. The shares add up to at most 1."""
    whole = math.fsum(shares.tolist())
    total = available if whole >= 1 - ROUNDING else round(whole * available)
    return apportion(shares, total) if total else np.zeros(len(shares), np.int64)


def fill_evenly(caps: Ints, total: int, rng: np.random.RandomState) -> Ints:
    """Whole numbers, as equal as their caps allow, that add up to ``total``."""
    low, high = 0, int(caps.max())
    while low < high:
        level = (low + high + 1) // 2
        low, high = (level, high) if np.minimum(caps, level).sum() <= total else (low, level - 1)
    sizes: Ints = np.minimum(caps, low)
    sizes[rng.permutation(np.flatnonzero(caps > low))[: total - sizes.sum()]] += 1
    return sizes


def members(owners: Ints, clients: int, indices: Ints) -> Ragged:
    """The ``indices`` of each client, in their given order. An owner of -1 is no client."""
    is_owned = owners >= 0
    owners = owners[is_owned]
    bounds = boundaries(np.bincount(owners, minlength=clients))
    return Ragged(indices[is_owned][stable_order(owners)].astype(np.int64), bounds)
