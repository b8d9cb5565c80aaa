"""The scheme without skew."""

from dataclasses import dataclass

from numpy.random import RandomState

from shardsmith.core.arrays import Ints
from shardsmith.policy.partitioners.base import Samples, assign_runs
from shardsmith.policy.partitioners.sizes import SizedPartitioner


@dataclass(frozen=True, kw_only=True)
class IidPartitioner(SizedPartitioner):
    """Shuffle, then cut (McMahan et al., AISTATS 2017, there with equal sizes only)."""

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        sizes = self.client_sizes(len(samples), clients, rng)
        return assign_runs(rng.permutation(len(samples)), sizes)
