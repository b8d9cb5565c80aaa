"""Sort by label, cut into equal shards, deal them at random (McMahan et al., AISTATS 2017).

Departures: a class is shuffled within itself, and where the shards do not come out even the first
get one sample more, so that none is dropped.
"""

import numpy as np

from shardsmith.core.arrays import Ints, even_sizes
from shardsmith.core.errors import DataError
from shardsmith.policy.schemes.counting import shuffled_within
from shardsmith.policy.schemes.request import Request


def deal(request: Request) -> Ints:
    each = request.params.shards_per_client
    shards = request.clients * each
    if shards > request.samples:
        raise DataError(
            f"{request.clients:,} clients with {each:,} shards each need {shards:,} samples, but "
            f"there are only {request.samples:,}. Lower clients or shards_per_client."
        )
    order = shuffled_within(request.classes, request.rng)
    shard_of = request.cut(order, even_sizes(request.samples, shards))
    owners: Ints = np.floor_divide(request.rng.permutation(shards), each)[shard_of]
    return owners
