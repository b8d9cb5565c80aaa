"""Groups of samples that a holdout takes whole or not at all, and the order in which it does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import xxhash

from shardsmith.core.arrays import Ints, Mask, components
from shardsmith.policy.counting import count_pairs, numbered, stable_order, sum_before, totals


def hashed(contents: Iterable[bytes], seed: int) -> Ints:
    """Return a sort key for each content, which depends on nothing but it and the seed."""
    return np.fromiter((xxhash.xxh3_64_intdigest(each, seed) for each in contents), np.uint64)


def join_groups(count: int, groupings: Sequence[Ints]) -> Ints:
    """Number the groups of ``count`` samples that any of the groupings ties together.

    Each grouping has a non-negative number for each sample. Ties are transitive: if one grouping
    ties a to b, and another b to c, all three are one group.
    """
    rows = np.arange(count)
    firsts = [_first_of_each(numbered(each)[1]) for each in groupings]
    one = np.concatenate([rows[:0], *(rows[each != rows] for each in firsts)])
    other = np.concatenate([rows[:0], *(each[each != rows] for each in firsts)])
    return numbered(components(count, one, other))[1]


def _first_of_each(groups: Ints) -> Ints:
    """For each sample, the first sample of its group."""
    first = np.full(len(groups), len(groups))
    np.minimum.at(first, groups, np.arange(len(groups)))
    return first[groups]


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups numbered in the order of their keys. Most may be single samples."""

    of_sample: Ints
    sizes: Ints
    strata: Ints  # of each group: the one that has the most of its samples

    @classmethod
    def of(cls, groups: Ints, keys: Ints, strata: Ints) -> "Groups":
        """The arguments have a value for each sample. A group goes by its least key."""
        groups = numbered(groups)[1]
        least = np.full(int(groups.max()) + 1, keys.max())
        np.minimum.at(least, groups, keys)
        groups = np.argsort(np.argsort(least, kind="stable"))[groups]
        owners, commonest, counts = count_pairs(groups, strata)
        order = np.lexsort((-counts, owners))
        is_first = np.diff(owners[order], prepend=-1) > 0
        return cls(groups, np.bincount(groups), commonest[order][is_first])

    def __len__(self) -> int:
        return len(self.sizes)

    def mark(self, groups: Ints) -> Mask:
        """Mark the samples of these groups."""
        is_marked = np.zeros(len(self), bool)
        is_marked[groups] = True
        return is_marked[self.of_sample]

    def spare(self, order: Ints, classes: Ints) -> Ints:
        """Return the groups in ``order``, less the last ones that keep every class in training."""
        rank = np.full(len(self), -1)
        rank[order] = np.arange(len(order))
        ranks = rank[self.of_sample]
        ranks, classes, _ = count_pairs(ranks[ranks >= 0], classes[ranks >= 0])
        # A group that alone has some class stays in any case, and may cover other classes too.
        stays = np.zeros(len(order), bool)
        stays[ranks[np.bincount(classes)[classes] == 1]] = True
        last = np.full(int(classes.max(initial=0)) + 1, -1)
        np.maximum.at(last, classes, ranks)
        last[classes[stays[ranks]]] = -1
        stays[last[last >= 0]] = True
        return order[~stays]

    def take(self, order: Ints, share: Fraction, among: Ints | None = None) -> Ints:
        """Take groups from the front of ``order``, to make up ``share`` of each stratum.

        The share is of the groups ``among``, by default all. It is met exactly, rounded down in
        all and up or down in each stratum, wherever single samples can make up the difference.
        """
        among = np.arange(len(self)) if among is None else among
        whole = totals(self.strata[among], self.sizes[among], int(self.strata.max()) + 1)
        wanted = int(int(whole.sum()) * share)
        places = stable_order(self.strata[order])
        strata, sizes = self.strata[order[places]], self.sizes[order[places]]
        quotas = _quotas(whole, share, wanted, strata, sizes, places)
        before = sum_before(strata, sizes)
        is_taken = before + sizes <= quotas[strata]

        def lacking() -> Ints:
            return (quotas - totals(strata, sizes * is_taken, len(quotas)))[strata]

        is_single = ~is_taken & (sizes == 1)
        is_taken |= is_single & (sum_before(strata, is_single.astype(np.int64)) < lacking())
        # Of the larger groups that did not fit, take those that bring the total nearer: first
        # each stratum's next one, beginning with the stratum that has the most room for it.
        is_left, missing = ~is_taken & (sizes > 1), wanted - int(sizes[is_taken].sum())
        turns = sum_before(strata, is_left.astype(np.int64))
        queue = np.lexsort((places, -lacking() / sizes, turns)) if missing > 0 else places[:0]
        queue = queue[is_left[queue]]
        for place, size in zip(queue.tolist(), sizes[queue].tolist(), strict=True):
            if size < 2 * missing:
                is_taken[place], missing = True, missing - size
        return order[places[is_taken]]


def _quotas(
    whole: Ints, share: Fraction, wanted: int, strata: Ints, sizes: Ints, places: Ints
) -> Ints:
    """Round each stratum's share by largest remainder, within what its free groups hold."""
    free = totals(strata, sizes, len(whole))
    distinct, of_stratum = numbered(whole)
    exact = [size * share for size in distinct.tolist()]
    floors = np.array([int(each) for each in exact], np.int64)[of_stratum]
    remainders = np.array([float(each % 1) for each in exact])[of_stratum]
    # Ties go by the keys and not by the labels, which shift when a class is added.
    first = np.full(len(whole), len(places))
    np.minimum.at(first, strata, places)
    quotas, order = np.minimum(floors, free), np.lexsort((first, -remainders))
    quotas[order[((quotas < free) & (remainders > 0))[order]][: wanted - quotas.sum()]] += 1
    return quotas
