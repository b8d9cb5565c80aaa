"""Each client has exactly so many classes, shared evenly among holders (Li et al., ICDE 2022).

Departure: the classes have equally many holders, as far as their sizes allow, where the paper
picks each client's classes independently. So no class is left out while another has two holders,
and none has more holders than samples.
"""

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.policy.schemes.counting import fill_evenly, shuffled_within, sum_before
from shardsmith.policy.schemes.request import Cells, Request

_TRADES = 8


def deal(request: Request) -> Ints:
    each = request.params.classes_per_client or 0
    holders = _holders(request, each)
    # No class has more holders than there are clients, so dealing in turn repeats none on a client.
    order = request.rng.permutation(len(holders))
    hands: Ints = np.repeat(order, holders[order]).reshape(each, request.clients).T
    for _ in range(_TRADES):
        hands = _trade(hands, request.rng)
    slots = shuffled_within(hands.ravel(), request.rng)
    classes = hands.ravel()[slots]
    base, extra = np.divmod(request.class_sizes[classes], holders[classes])
    counts = base + (sum_before(classes, np.ones_like(classes)) < extra)
    return request.hand_out(Cells(classes, slots // each, counts))


def _holders(request: Request, each: int) -> Ints:
    if each > len(request.class_sizes):
        raise DataError(
            f"classes_per_client is {each:,}, but there are only {len(request.class_sizes):,} "
            "classes. Lower it."
        )
    most, needed = np.minimum(request.class_sizes, request.clients), request.clients * each
    if most.sum() < needed:
        raise DataError(
            f"{request.clients:,} clients with {each:,} classes each need {needed:,} parts of "
            f"classes, but the classes are so small that they give only {most.sum():,}. "
            "Lower clients or classes_per_client."
        )
    return fill_evenly(most, needed, request.rng)


def _trade(hands: Ints, rng: np.random.RandomState) -> Ints:
    """Pair the clients at random. Each pair deals out again the classes that only one of it has."""
    hands = hands[rng.permutation(len(hands))]
    paired, each = len(hands) // 2 * 2, hands.shape[1]
    pools = np.sort(hands[:paired].reshape(-1, 2 * each), axis=1)
    ranks = rng.random_sample(pools.shape)
    twice = pools[:, 1:] == pools[:, :-1]
    ranks[:, :-1][twice], ranks[:, 1:][twice] = -1, 2  # one copy to each of the two
    dealt = np.take_along_axis(pools, np.argsort(ranks, axis=1, kind="stable"), axis=1)
    hands[:paired] = dealt.reshape(-1, each)
    return hands
