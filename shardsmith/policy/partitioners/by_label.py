"""The schemes that give each client only a few classes."""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Ints, even_sizes
from shardsmith.core.errors import DataError
from shardsmith.core.params import REQUIRED, at_least, option
from shardsmith.policy.counting import fill_evenly, shuffled_within, sum_before
from shardsmith.policy.partitioners.base import (
    Partitioner,
    Samples,
    SparseCounts,
    assign_counts,
    assign_runs,
)

_TRADES = 8


@dataclass(frozen=True, kw_only=True)
class PathologicalPartitioner(Partitioner):
    """Each client has so many classes, shared evenly among their holders (Li et al., ICDE 2022).

    Departure: the classes have equally many holders, as far as their sizes allow, where the paper
    picks each client's classes independently. So no class is left out while another has two
    holders, and none has more holders than samples.
    """

    classes_per_client: int = option(REQUIRED, "the number of classes on each client", at_least(1))

    @property
    def small_client_fix(self) -> str:
        return "lower clients"

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        classes, holders = self.draw_holders(samples, clients, rng)
        base, extra = np.divmod(samples.class_sizes[classes], np.bincount(classes)[classes])
        counts = base + (sum_before(classes, np.ones_like(classes)) < extra)
        return assign_counts(samples, SparseCounts(classes, holders, counts), rng)

    def draw_holders(self, samples: Samples, clients: int, rng: RandomState) -> tuple[Ints, Ints]:
        """Return pairs of a class and a client that holds it, as two arrays sorted by class."""
        each = self.classes_per_client
        holders = _holder_counts(samples.class_sizes, clients, each, rng)
        # No class has more holders than there are clients, so going round repeats none on a client.
        order = rng.permutation(len(holders))
        held: Ints = np.repeat(order, holders[order]).reshape(each, clients).T
        for _ in range(_TRADES):
            held = _trade(held, rng)
        slots = shuffled_within(held.ravel(), rng)
        return held.ravel()[slots], slots // each


def _holder_counts(class_sizes: Ints, clients: int, each: int, rng: RandomState) -> Ints:
    """How many clients hold each class."""
    if each > len(class_sizes):
        raise DataError(
            f"classes_per_client is {each:,}, but there are only {len(class_sizes):,} "
            "classes. Lower it."
        )
    most, needed = np.minimum(class_sizes, clients), clients * each
    if most.sum() < needed:
        raise DataError(
            f"{clients:,} clients with {each:,} classes each need {needed:,} parts of "
            f"classes, but the classes are so small that they give only {most.sum():,}. "
            "Lower clients or classes_per_client."
        )
    return fill_evenly(most, needed, rng)


def _trade(held: Ints, rng: RandomState) -> Ints:
    """Pair the clients at random. Each pair shuffles the classes that only one of the two has."""
    held = held[rng.permutation(len(held))]
    paired, each = len(held) // 2 * 2, held.shape[1]
    pools = np.sort(held[:paired].reshape(-1, 2 * each), axis=1)
    ranks = rng.random_sample(pools.shape)
    twice = pools[:, 1:] == pools[:, :-1]
    ranks[:, :-1][twice], ranks[:, 1:][twice] = -1, 2  # one copy to each of the two
    mixed = np.take_along_axis(pools, np.argsort(ranks, axis=1, kind="stable"), axis=1)
    held[:paired] = mixed.reshape(-1, each)
    return held


@dataclass(frozen=True, kw_only=True)
class ShardPartitioner(Partitioner):
    """Sort by label, cut into equal shards, assign them at random (McMahan et al., AISTATS 2017).

    Departures: a class is shuffled within itself, and where the shards do not come out even the
    first get one sample more, so that none is dropped.
    """

    shards_per_client: int = option(2, "the number of shards on each client", at_least(1))

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        each = self.shards_per_client
        shards = clients * each
        if shards > len(samples):
            raise DataError(
                f"{clients:,} clients with {each:,} shards each need {shards:,} samples, but "
                f"there are only {len(samples):,}. Lower clients or shards_per_client."
            )
        order = shuffled_within(samples.classes, rng)
        shard_of = assign_runs(order, even_sizes(len(samples), shards))
        owners: Ints = np.floor_divide(rng.permutation(shards), each)[shard_of]
        return owners


@dataclass(frozen=True, kw_only=True)
class ByClassPartitioner(Partitioner):
    """Whole classes go to clients, as identities do in FedFR (Liu et al., AAAI 2022).

    Clients get consecutive runs of the shuffled classes, and the first get one more where they do
    not come out even. Departure: every class takes part, whatever its size.
    """

    @property
    def small_client_fix(self) -> str:
        return "lower clients"

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        classes = len(samples.class_sizes)
        if clients > classes:
            raise DataError(
                f"partition by-class gives each client a whole class, but there are only "
                f"{classes:,} classes for {clients:,} clients. Lower clients."
            )
        return assign_runs(rng.permutation(classes), even_sizes(classes, clients))[samples.classes]
