"""Assign samples to clients: the partitioner's draw, the minimum size, the clients' test sets."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Ints, boundaries, ranges
from shardsmith.core.errors import DataError
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.policy.client_tests import hold_out_on_clients, spread
from shardsmith.policy.counting import fill_evenly, floor_share, run_numbers, shuffled_within
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.partitioners.base import NO_CLIENT, Partitioner, Samples
from shardsmith.policy.partitioners.dirichlet import MAX_ALPHA, MIN_ALPHA, AlphaPartitioner
from shardsmith.policy.shares import as_typed
from shardsmith.policy.skew import find_alpha, skew

_DRAWS = 5
# With more clients too small than this, another draw is all but certain to fail as well.
_WORTH_A_REDRAW = 5


@dataclass(frozen=True, eq=False)
class Assignment:
    """For each sample, the client that trains on it and the one that tests, or `NO_CLIENT`."""

    clients: int
    train: Ints
    test: Ints
    moved: int  # samples that left the partitioner's choice to meet min_size
    alpha: float | None  # the one that target_skew found


def assign_clients(
    samples: Samples, params: PartitionParams, groups: Ints | None = None
) -> Assignment:
    """Divide ``samples`` as ``params`` say.

    With ``groups``, none is both trained and tested on, and client_test gives every client a test
    sample. Without, as in `cifar`, it takes each client's share, rounded down, and no more.
    """
    partitioner = params.partitioner
    clients = params.clients or partitioner.count_clients(samples)
    if clients > MAX_CLIENTS:
        raise DataError(f"that makes {clients:,} clients, but the limit is {MAX_CLIENTS:,}.")

    def draw(alpha: float | None = None) -> Assignment:
        # Every draw starts from the seed, so giving the alpha that was found repeats the partition.
        changes = {} if alpha is None else {"alpha": alpha, "target_skew": None}
        chosen, rng = partitioner.part(type(partitioner), **changes), RandomState(params.seed)
        needs_test = groups is not None
        owners, moved = _assign_with_min_size(chosen, samples, clients, params, needs_test, rng)
        if not params.client_test:
            return Assignment(clients, owners, np.full_like(owners, NO_CLIENT), moved, alpha)
        train, test, more = _with_tests(chosen, owners, samples.classes, groups, params, rng)
        return Assignment(clients, train, test, moved + more, alpha)

    if not isinstance(partitioner, AlphaPartitioner) or partitioner.target_skew is None:
        return draw()
    found = find_alpha(
        lambda alpha: skew(draw(alpha).train, samples.classes),
        partitioner.target_skew,
        (MIN_ALPHA, MAX_ALPHA),
        len(samples),
    )
    return draw(found)


def _assign_with_min_size(
    partitioner: Partitioner,
    samples: Samples,
    clients: int,
    params: PartitionParams,
    needs_test: bool,
    rng: RandomState,
) -> tuple[Ints, int]:
    """Return each sample's client, and how many samples were moved to clients that had too few."""
    # The smallest size that leaves min_size once client_test has taken its share.
    least = math.floor((params.min_size - 1) / (1 - as_typed(params.client_test))) + 1
    if needs_test and params.client_test:
        least = max(least, params.min_size + 1)
    need = f"{least:,}" + (" with client_test" if least > params.min_size else "")
    if clients * least > len(samples):
        raise DataError(
            f"{clients:,} clients need {clients * least:,} samples (each at least "
            f"{need}), but there are only {len(samples):,} to divide. "
            f"Lower clients{' or min_size' if params.min_size > 1 else ''}."
        )
    owners, sizes = _best_draw(partitioner, replace(samples, min_size=least), clients, least, rng)
    if sizes.min() >= least:
        return owners, 0
    if remedy := partitioner.small_client_fix:
        advice = f"Lower min_size, or {remedy}" if params.min_size > 1 else remedy.capitalize()
        raise DataError(
            f"partition {params.partition} gives client {sizes.argmin()} only {sizes.min():,} "
            f"samples, but min_size needs {need}, and moving any would break the scheme. {advice}."
        )
    return owners, _move(owners, sizes, np.maximum(least - sizes, 0), rng)


def _with_tests(
    partitioner: Partitioner,
    owners: Ints,
    classes: Ints,
    groups: Ints | None,
    params: PartitionParams,
    rng: RandomState,
) -> tuple[Ints, Ints, int]:
    """Return each sample's training and test client, and how many test samples were moved."""
    rows, is_held = np.flatnonzero(owners >= 0), np.zeros(len(owners), bool)
    share = params.client_test
    if groups is None:
        quotas = floor_share(np.bincount(owners[rows]), share)
        is_held[rows] = spread(owners[rows], classes[rows], quotas, rng)
    else:
        is_held[rows] = hold_out_on_clients(
            owners[rows], classes[rows], groups[rows], share, params.min_size, rng
        )
    train, test = np.where(is_held, NO_CLIENT, owners), np.where(is_held, owners, NO_CLIENT)
    sizes = np.bincount(owners[is_held], minlength=int(owners.max()) + 1)
    if groups is None and not sizes.any():
        raise DataError(
            f"client_test is {share}, but no client has enough samples to set any aside. "
            "Raise it, or lower clients."
        )
    if groups is None or sizes.all():
        return train, test, 0
    if partitioner.small_client_fix or sizes.sum() < len(sizes):
        raise DataError(
            f"client_test is {share}, but client {sizes.argmin()} can set no sample "
            "aside: groups and identical images stay whole, and training needs min_size samples "
            "on each client and one of each class. Lower clients, or change group_by."
        )
    return train, test, _move(test, sizes, (sizes == 0).astype(np.int64), rng)


def _best_draw(
    partitioner: Partitioner, samples: Samples, clients: int, least: int, rng: RandomState
) -> tuple[Ints, Ints]:
    """Return each sample's client and each client's size, from the draw that lacks the fewest."""
    best: tuple[int, Ints, Ints] | None = None
    for _ in range(_DRAWS):
        owners = partitioner.assign(samples, clients, rng)
        sizes = np.bincount(owners + 1, minlength=clients + 1)[1:]
        lacking = int(np.maximum(least - sizes, 0).sum())
        if best is None or lacking < best[0]:
            best = lacking, owners, sizes
        if not 0 < np.count_nonzero(sizes < least) <= _WORTH_A_REDRAW:
            break
    assert best is not None
    return best[1:]


def _move(owners: Ints, sizes: Ints, lacking: Ints, rng: RandomState) -> int:
    """Level down the largest clients by exactly what the small ones lack, in place."""
    spare = sizes - fill_evenly(sizes, int(sizes.sum() - lacking.sum()), rng)
    by_client = shuffled_within(owners + 1, rng)[len(owners) - sizes.sum() :]
    moved = by_client[ranges(boundaries(sizes)[:-1], spare)]
    takers = rng.permutation(np.flatnonzero(lacking))
    # A donor at a time, so that a taker's labels are about as skewed as those of the scheme.
    owners[moved] = takers[run_numbers(lacking[takers])]
    return len(moved)
