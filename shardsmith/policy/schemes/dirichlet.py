"""Divide each class among the clients by a Dirichlet draw (Yurochkin et al., ICML 2019).

Departures. Shares are rounded from a random offset, since always rounding down favours the last
client. With ``balance``, more than `_TURNS` classes are drawn several at a time, and what falls to
a client that has filled up meanwhile is drawn again among the others.
"""

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.policy.schemes.counting import sum_before, totals
from shardsmith.policy.schemes.dirichlet_counts import dirichlet_counts
from shardsmith.policy.schemes.request import Cells, Request

_TURNS = 200


def deal(request: Request) -> Ints:
    if request.params.balance:
        return request.hand_out(_balanced(request))
    return request.hand_out(
        dirichlet_counts(request.class_sizes, request.clients, request.params.alpha, request.rng)
    )


def _balanced(request: Request) -> Cells:
    room = np.full(request.clients, -(-request.samples // request.clients))
    every_class = np.arange(len(request.class_sizes))
    given = []
    for classes in np.array_split(every_class, min(len(every_class), _TURNS)):
        left = request.class_sizes[classes]
        while left.any():
            takers = np.flatnonzero(room > 0)
            drawn = dirichlet_counts(left, len(takers), request.params.alpha, request.rng)
            drawn = drawn.take(np.lexsort((drawn.rows, drawn.columns)))
            in_time = sum_before(drawn.columns, drawn.counts) < room[takers[drawn.columns]]
            rows, columns, counts = drawn.take(np.flatnonzero(in_time))
            given.append(Cells(classes[rows], takers[columns], counts))
            np.subtract.at(room, takers[columns], counts)
            left = left - totals(rows, counts, len(left))
    return Cells.joined(given)
