"""A test set on each client: held out from its own samples, or dealt from a common test set."""

import heapq

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Floats, Ints, Mask, boundaries, ranges
from shardsmith.policy.counting import (
    count_pairs,
    floor_share,
    members,
    shuffled_within,
    stable_order,
    sum_before,
    totals,
)
from shardsmith.policy.groups import Groups
from shardsmith.policy.partitioners.base import Samples, SparseCounts, assign_counts, scale_rows
from shardsmith.policy.shares import as_typed


def spread(owners: Ints, classes: Ints, quotas: Ints, rng: RandomState) -> Mask:
    """Mark ``quotas[i]`` of client i's samples, at even steps in class order: a stratified draw."""
    order = shuffled_within(classes, rng)
    order = order[stable_order(owners[order])]
    sizes = np.bincount(owners)
    offsets = (rng.random_sample(len(sizes)) * sizes).astype(np.int64)
    client = np.repeat(np.arange(len(sizes)), quotas)
    steps = ranges(np.zeros_like(quotas), quotas) * sizes[client] + offsets[client]
    is_held = np.zeros(len(owners), bool)
    is_held[order[boundaries(sizes)[client] + np.floor_divide(steps, quotas[client])]] = True
    return is_held


def hold_out_on_clients(
    owners: Ints, classes: Ints, groups: Ints, share: float, min_size: int, rng: RandomState
) -> Mask:
    """Mark ``share`` of each client's samples for testing, and at least one where groups allow.

    A group is test data on all of its clients or on none, so nothing leaks through averaging.
    Every client keeps ``min_size`` training samples, and every class one.
    """
    quotas = np.maximum(floor_share(np.bincount(owners), share), 1)
    is_held = spread(owners, classes, quotas, rng)
    if np.bincount(groups).max() > 1:
        is_held = _in_whole_groups(is_held, owners, groups, share, quotas, rng)
    ledger = _Ledger(is_held, owners, classes, groups, min_size)
    ledger.keep_training()
    ledger.fill_empty_tests(rng)
    return ledger.is_held


def _in_whole_groups(
    drawn: Mask, owners: Ints, numbers: Ints, share: float, quotas: Ints, rng: RandomState
) -> Mask:
    """Draw the groups of several samples anew, and let single samples make up each quota."""
    is_single = np.bincount(numbers)[numbers] == 1
    rows, is_held = np.flatnonzero(~is_single), np.zeros_like(drawn)
    keys = rng.permutation(int(numbers.max()) + 1)[numbers[rows]]
    groups = Groups.of(numbers[rows], keys, owners[rows])
    is_held[rows] = groups.mark(groups.take(np.arange(len(groups)), as_typed(share)))
    lacking = quotas - np.bincount(owners[is_held], minlength=len(quotas))
    singles = np.flatnonzero(is_single)
    singles = singles[shuffled_within(2 * owners[singles] + ~drawn[singles], rng)]
    is_held[singles] = sum_before(owners[singles], np.ones_like(singles)) < lacking[owners[singles]]
    return is_held


def deal_in_proportion(owners: Ints, classes: Ints, test_classes: Ints, rng: RandomState) -> Ints:
    """Return each test sample's client, or `NO_CLIENT` if no client trains on its class.

    A client's share of a class's test samples is its share of the class's training samples, rounded
    up or down, as in FederatedScope (Xie et al., VLDB 2023).
    """
    count = int(max(classes.max(), test_classes.max())) + 1
    stock, trained = (np.bincount(each, minlength=count) for each in (test_classes, classes))
    held = SparseCounts(*count_pairs(classes, owners))
    dealt = scale_rows(held, np.where(trained > 0, stock, 0), rng)
    excess = dealt.counts - np.divide(held.counts * stock[held.rows], trained[held.rows])
    _fill_empty_clients(dealt, excess)
    samples = Samples(test_classes, stock, np.arange(count), {}, None, None)
    return assign_counts(samples, dealt, rng)


def _fill_empty_clients(dealt: SparseCounts, excess: Floats) -> None:
    """Give each empty client a sample of a class of its own, from who is most over its share."""
    classes, clients, counts = dealt
    sizes, bounds = totals(clients, counts), boundaries(np.bincount(classes))
    of_client = members(clients, len(sizes), np.arange(len(clients)))
    givers: dict[int, list[tuple[float, int]]] = {}  # a heap of cells for each class

    def next_giver(label: int) -> int | None:
        if label not in givers:
            cells = np.arange(bounds[label], bounds[label + 1])
            givers[label] = sorted(zip((-excess[cells]).tolist(), cells.tolist(), strict=True))
        while givers[label]:
            lack, cell = heapq.heappop(givers[label])
            if counts[cell] and sizes[clients[cell]] > 1:
                heapq.heappush(givers[label], (lack + 1, cell))
                return cell
        return None

    for client in np.flatnonzero(sizes == 0).tolist():
        own = of_client[client]
        for cell in own[np.argsort(excess[own], kind="stable")].tolist():
            if (giver := next_giver(int(classes[cell]))) is not None:
                counts[[giver, cell]] += -1, 1
                sizes[[clients[giver], client]] += -1, 1
                break


class _Ledger:
    """Moves whole groups between training and test, and keeps count of what training has."""

    def __init__(
        self, is_held: Mask, owners: Ints, classes: Ints, groups: Ints, min_size: int
    ) -> None:
        self.is_held, self._owners, self._classes, self._groups = is_held, owners, classes, groups
        self._min_size, rows = min_size, np.arange(len(owners))
        self._of_group = members(groups, int(groups.max()) + 1, rows)
        self._of_client = members(owners, int(owners.max()) + 1, rows)
        self._by_client, self._by_class = (
            totals(each, (~is_held).astype(np.int64)) for each in (owners, classes)
        )

    def keep_training(self) -> None:
        """Give groups back to the classes and the clients that have too little to train on."""
        is_short = (self._by_class[self._classes] < 1) | (
            self._by_client[self._owners] < self._min_size
        )
        for row in self._smallest_first(np.flatnonzero(is_short & self.is_held)):
            lacks_class = self._by_class[self._classes[row]] < 1
            if self.is_held[row] and (
                lacks_class or self._by_client[self._owners[row]] < self._min_size
            ):
                self._flip(row)

    def fill_empty_tests(self, rng: RandomState) -> None:
        """Hold out a group for each client without a test sample, if training can spare one."""
        for client in np.flatnonzero(self._by_client == self._of_client.sizes).tolist():
            own = rng.permutation(self._of_client[client])
            if self.is_held[own].any():  # by a group that it shares with an earlier client
                continue
            own = own[np.sort(np.unique(self._groups[own], return_index=True)[1])]
            for row in self._smallest_first(own):
                rows = self._flip(row)
                if (
                    self._by_client[self._owners[rows]].min() >= self._min_size
                    and self._by_class[self._classes[rows]].min() >= 1
                ):
                    break
                self._flip(row)

    def _smallest_first(self, rows: Ints) -> list[int]:
        """Sort rows by the sizes of their groups."""
        bounds, groups = self._of_group.bounds, self._groups[rows]
        ordered: list[int] = rows[stable_order(bounds[groups + 1] - bounds[groups])].tolist()
        return ordered

    def _flip(self, row: int) -> Ints:
        """Move the row's group to the other side, and return its rows."""
        rows, gain = self._of_group[int(self._groups[row])], 1 if self.is_held[row] else -1
        self.is_held[rows] = gain < 0
        np.add.at(self._by_client, self._owners[rows], gain)
        np.add.at(self._by_class, self._classes[rows], gain)
        return rows
