"""One whole draw of a request: the scheme, the minimum size, then the clients' test sets."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.params import options_of
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.schemes.holdouts import client_test
from shardsmith.policy.schemes.min_size import deal_with_min_size
from shardsmith.policy.schemes.request import NOBODY, Request
from shardsmith.policy.schemes.skew import skew
from shardsmith.policy.schemes.target_skew import find_alpha


@dataclass(frozen=True, eq=False)
class Draw:
    """The client that trains on each sample and the one that tests on it, or `NOBODY`."""

    train: Ints
    test: Ints
    moved: int
    alpha: float


def draw(request: Request, groups: Ints | None = None) -> Draw:
    params = request.params
    if params.target_skew is None:
        return _at(params.alpha, request, groups)
    found = find_alpha(
        lambda alpha: skew(_at(alpha, request, groups).train, request.classes),
        params.target_skew,
        request.samples,
    )
    return _at(found, request, groups)


def _at(alpha: float, request: Request, groups: Ints | None) -> Draw:
    """Every alpha starts from the seed, so giving the one found repeats the partition."""
    # A pipeline's subclass has checks of its own, which the search must not trip.
    own = {each.name: getattr(request.params, each.name) for each in options_of(PartitionParams)}
    params = PartitionParams.parse(own | {"alpha": alpha, "target_skew": None})
    request = dataclasses.replace(request, params=params, rng=np.random.RandomState(params.seed))
    owners, moved = deal_with_min_size(request)
    held = client_test(request, owners, groups)
    return Draw(np.where(held, NOBODY, owners), np.where(held, owners, NOBODY), moved, alpha)
