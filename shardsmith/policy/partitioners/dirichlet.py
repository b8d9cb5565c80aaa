"""The schemes that draw label skew from a Dirichlet distribution."""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Ints, boundaries, windows
from shardsmith.core.errors import UsageError
from shardsmith.core.params import between, option
from shardsmith.policy.counting import compact, run_numbers, sum_before, totals
from shardsmith.policy.partitioners.base import (
    Partitioner,
    Samples,
    SparseCounts,
    assign_counts,
    scale_rows,
)
from shardsmith.policy.partitioners.by_label import PathologicalPartitioner
from shardsmith.policy.partitioners.sizes import SizedPartitioner

MIN_ALPHA, MAX_ALPHA = 0.0001, 10_000

_DEFAULT_ALPHA = 0.5
_MAX_ROUNDS = 200
_ITEMS_AT_ONCE = 2**17
_OFFSET_STEPS = 2**20  # few enough that offset + total is exact


@dataclass(frozen=True, kw_only=True)
class AlphaPartitioner(Partitioner):
    """A scheme whose skew is set by a concentration, which can also be searched for."""

    alpha: float = option(
        _DEFAULT_ALPHA,
        "the concentration; lower is more skewed",
        between(MIN_ALPHA, MAX_ALPHA),
        common=True,
    )
    target_skew: float | None = option(None, "find the alpha that gives this skew", between(0, 1))

    def check_together(self) -> None:
        super().check_together()
        if self.alpha != _DEFAULT_ALPHA and self.target_skew is not None:
            raise UsageError("target_skew finds alpha, so both cannot be given. Remove one.")


@dataclass(frozen=True, kw_only=True)
class DirichletPartitioner(AlphaPartitioner):
    """Divide each class among the clients by a Dirichlet draw (Yurochkin et al., ICML 2019).

    Departures. Shares are rounded from a random offset, since always rounding down favours the last
    client. With ``balance``, more than 200 classes are drawn several at a time, and what falls to
    a client that has filled up meanwhile is drawn again among the others.
    """

    balance: bool = option(False, "a client that has the mean size gets no later class")

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        if self.balance:
            counts = self._balanced_counts(samples, clients, rng)
        else:
            counts = dirichlet_counts(samples.class_sizes, clients, self.alpha, rng)
        return assign_counts(samples, counts, rng)

    def _balanced_counts(self, samples: Samples, clients: int, rng: RandomState) -> SparseCounts:
        room = np.full(clients, -(-len(samples) // clients))
        every_class = np.arange(len(samples.class_sizes))
        given = []
        for classes in np.array_split(every_class, min(len(every_class), _MAX_ROUNDS)):
            left = samples.class_sizes[classes]
            while left.any():
                takers = np.flatnonzero(room > 0)
                drawn = dirichlet_counts(left, len(takers), self.alpha, rng)
                drawn = drawn.take(np.lexsort((drawn.rows, drawn.columns)))
                in_time = sum_before(drawn.columns, drawn.counts) < room[takers[drawn.columns]]
                rows, columns, counts = drawn.take(np.flatnonzero(in_time))
                given.append(SparseCounts(classes[rows], takers[columns], counts))
                np.subtract.at(room, takers[columns], counts)
                left = left - totals(rows, counts, len(left))
        return SparseCounts.joined(given)


@dataclass(frozen=True, kw_only=True)
class InnerDirichletPartitioner(SizedPartitioner, AlphaPartitioner):
    """A client of a fixed size draws its class mix (Hsu et al. 2019; Acar et al., ICLR 2021).

    Alpha is the concentration of each class, as in Acar et al.; Hsu et al. multiply theirs by the
    class's share. Departures: a mix is rounded to counts, not sampled image by image, and a client
    whose classes run out draws a new mix over those that remain, for what it still lacks.
    """

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        lacking, stock = self.client_sizes(len(samples), clients, rng), samples.class_sizes
        given = []
        for _ in range(_MAX_ROUNDS):
            takers, classes = np.flatnonzero(lacking), np.flatnonzero(stock)
            if not len(takers):
                break
            mixes = dirichlet_counts(lacking[takers], len(classes), self.alpha, rng)
            asked = SparseCounts(classes[mixes.columns], takers[mixes.rows], mixes.counts)
            demand = totals(asked.rows, asked.counts, len(stock))
            given.append(granted := scale_rows(asked, np.minimum(stock, demand), rng))
            stock = stock - totals(granted.rows, granted.counts, len(stock))
            lacking = lacking - totals(granted.columns, granted.counts, len(lacking))
        # Anything is left only if each round emptied just a few classes, so go on class by class.
        order, last = rng.permutation(len(stock)), run_numbers(lacking)
        given.append(
            SparseCounts(np.repeat(order, stock[order])[: len(last)], last, np.ones_like(last))
        )
        return assign_counts(samples, SparseCounts.joined(given), rng)


@dataclass(frozen=True, kw_only=True)
class ExtendedDirichletPartitioner(PathologicalPartitioner, AlphaPartitioner):
    """A client has so many classes, each shared by a Dirichlet draw (Li and Lyu, NeurIPS 2023).

    Departures: classes are given out as in `PathologicalPartitioner`. Each holder is first given
    a sample of its class, or its part of min_size, so that it has exactly so many classes. The
    authors' code also passes over a client that has reached the mean size, and this does not.
    """

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        classes, holders = self.draw_holders(samples, clients, rng)
        widths = np.bincount(classes, minlength=len(samples.class_sizes))
        floor = -(-samples.min_size // self.classes_per_client)
        first = np.minimum(floor, samples.class_sizes // np.maximum(widths, 1))
        given, starts = [SparseCounts(classes, holders, first[classes])], boundaries(widths)
        for width in np.unique(widths[widths > 0]).tolist():
            alike = np.flatnonzero(widths == width)
            rest = samples.class_sizes[alike] - first[alike] * width
            rows, columns, counts = dirichlet_counts(rest, width, self.alpha, rng)
            given.append(SparseCounts(alike[rows], holders[starts[alike[rows]] + columns], counts))
        return assign_counts(samples, SparseCounts.joined(given), rng)


def dirichlet_counts(sizes: Ints, parts: int, alpha: float, rng: RandomState) -> SparseCounts:
    """Divide each row's size among ``parts`` columns by its own Dirichlet(alpha) draw.

    A count is its exact share rounded up or down, and on average equals it.

    No row of shares is ever held. Under a symmetric Dirichlet, the share of the first m of n parts
    is Beta(m * alpha, (n - m) * alpha), and the shares within either side are again Dirichlet. So
    halve the parts again and again, and follow only the halves that hold an item. That costs at
    most items * log(parts), not rows * parts. `RandomState.beta` turns to logarithms where its
    terms underflow, so a tiny alpha is safe.
    """
    found = []
    for start, stop in windows(np.minimum(sizes, parts), _ITEMS_AT_ONCE):
        cells = _halve(sizes[start:stop], parts, alpha, rng)
        found.append(cells._replace(rows=compact(cells.rows + start)))
    return SparseCounts.joined(found)


def _halve(sizes: Ints, parts: int, alpha: float, rng: RandomState) -> SparseCounts:
    # A span is the parts from `first`, `width` of them. It holds the whole numbers in (low, high].
    rows = np.arange(len(sizes))
    first, width = np.zeros_like(rows), np.full_like(rows, parts)
    low = np.floor(rng.random_sample(len(rows)) * _OFFSET_STEPS) / _OFFSET_STEPS
    high = low + sizes
    found = []
    while True:
        counts = high.astype(np.int64) - low.astype(np.int64)
        done = np.flatnonzero((counts > 0) & (width == 1))
        found.append(SparseCounts(rows, first, counts).take(done))
        wide = np.flatnonzero((counts > 0) & (width > 1))
        if not len(wide):
            return SparseCounts.joined(found)
        rows, first, width, low, high = rows[wide], first[wide], width[wide], low[wide], high[wide]
        left = width // 2
        share = rng.beta(left * alpha, (width - left) * alpha)
        middle = np.minimum(low + (high - low) * share, high)
        rows = np.concatenate([rows, rows])
        first, width = np.concatenate([first, first + left]), np.concatenate([left, width - left])
        low, high = np.concatenate([low, middle]), np.concatenate([middle, high])
