"""The schemes that follow a column of metadata."""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Floats, Ints, boundaries, even_sizes
from shardsmith.core.params import REQUIRED, between, option
from shardsmith.policy.counting import run_numbers, shuffled_within, stable_order, sum_before
from shardsmith.policy.partitioners.base import Partitioner, Samples, assign_runs


@dataclass(frozen=True, kw_only=True)
class ColumnPartitioner(Partitioner):
    """A scheme that reads `Samples.by`."""

    by: str = option(REQUIRED, "the column that decides the client", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class NaturalPartitioner(ColumnPartitioner):
    """One client for each value of a column, such as LEAF's writers (Caldas et al. 2018).

    With fewer clients than values, each gets a run of the sorted values. With more, each value
    gets a run of the clients, which share its samples evenly: the usual domain skew.
    """

    @property
    def implies_clients(self) -> bool:
        return True

    def count_clients(self, samples: Samples) -> int:
        assert samples.by is not None
        return len(samples.by.values)

    @property
    def small_client_fix(self) -> str:
        return "lower clients, which gives each more samples"

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        assert samples.by is not None
        values = len(samples.by.values)
        if clients <= values:
            return run_numbers(even_sizes(values, clients))[samples.by.places]
        return share_values(samples.by.places, samples.classes, even_sizes(clients, values), rng)


@dataclass(frozen=True, kw_only=True)
class ContinuousPartitioner(ColumnPartitioner):
    """Sort by a noisy copy of a numeric column, then cut, as Flower Datasets' class of this name.

    Departures: equal values are in random order, not in the source's, and a constant column is
    allowed.
    """

    strictness: float = option(
        REQUIRED, "from 0 (at random) to 1 (sorted by the column)", between(0, 1)
    )

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        assert samples.by is not None
        noise = rng.standard_normal(len(samples))
        score = self.strictness * _z_scores(samples.by.numbers()) + (1 - self.strictness) * noise
        return assign_runs(np.lexsort((noise, score)), even_sizes(len(samples), clients))


def share_values(values: Ints, classes: Ints, widths: Ints, rng: RandomState) -> Ints:
    """Return each sample's client, where value v has the next ``widths[v]`` clients.

    Going round a value's clients in class order gives each the same size and mix.
    """
    order = shuffled_within(classes, rng)
    order = order[stable_order(values[order])]
    value, owners = values[order], np.empty(len(values), np.int32)
    owners[order] = (
        boundaries(widths)[value] + sum_before(value, np.ones_like(value)) % widths[value]
    )
    return owners


def _z_scores(values: Floats) -> Floats:
    if values.min() == values.max():
        return np.zeros_like(values)
    scaled = values / np.abs(values).max()  # so that no square overflows
    scores: Floats = (scaled - scaled.mean()) / scaled.std()
    return scores
