"""Each client has a fixed size and draws its class mix (Hsu et al. 2019; Acar et al., ICLR 2021).

Alpha is the concentration of each class, as in Acar et al.; Hsu et al. multiply theirs by the
class's share. Departures: a mix is rounded to counts, not sampled image by image, and a client
whose classes run out draws a new mix over those that remain, for what it still lacks.
"""

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.schemes.counting import run_numbers, stable_order, sum_before, totals
from shardsmith.policy.schemes.dirichlet_counts import dirichlet_counts
from shardsmith.policy.schemes.request import Cells, Request
from shardsmith.policy.schemes.sizes import client_sizes

_ROUNDS = 200


def deal(request: Request) -> Ints:
    rng, lacking, stock = request.rng, client_sizes(request), request.class_sizes
    given = []
    for _ in range(_ROUNDS):
        clients, classes = np.flatnonzero(lacking), np.flatnonzero(stock)
        if not len(clients):
            break
        mixes = dirichlet_counts(lacking[clients], len(classes), request.params.alpha, rng)
        asked = Cells(classes[mixes.columns], clients[mixes.rows], mixes.counts)
        given.append(granted := _ration(asked, stock, rng))
        stock = stock - totals(granted.rows, granted.counts, len(stock))
        lacking = lacking - totals(granted.columns, granted.counts, len(lacking))
    # Anything is left only if each round emptied just a few classes, so go on class by class.
    order, takers = rng.permutation(len(stock)), run_numbers(lacking)
    given.append(Cells(np.repeat(order, stock[order])[: len(takers)], takers, np.ones_like(takers)))
    return request.hand_out(Cells.joined(given))


def _ration(asked: Cells, stock: Ints, rng: np.random.RandomState) -> Cells:
    """Cut all claims on a class by the same factor, where they exceed its stock."""
    classes, clients, counts = asked.take(stable_order(asked.rows))
    demand = totals(classes, counts, len(stock))
    offset = (rng.random_sample(len(stock)) * demand).astype(np.int64)[classes]
    supply, demand = np.minimum(stock, demand)[classes], demand[classes]
    start = sum_before(classes, counts) * supply + offset
    return Cells(classes, clients, (start + counts * supply) // demand - start // demand)
