"""Whole classes go to clients, as identities do in FedFR (Liu et al., AAAI 2022).

Clients get consecutive runs of the shuffled classes, and the first get one more where they do not
come out even. Departure: every class takes part, whatever its size.
"""

import numpy as np

from shardsmith.core.arrays import Ints, even_sizes
from shardsmith.core.errors import DataError
from shardsmith.policy.schemes.counting import run_numbers
from shardsmith.policy.schemes.request import Request


def deal(request: Request) -> Ints:
    classes = len(request.class_sizes)
    if request.clients > classes:
        raise DataError(
            f"partition by-class gives each client a whole class, but there are only {classes:,} "
            f"classes for {request.clients:,} clients. Lower clients."
        )
    holder = np.empty(classes, np.int64)
    holder[request.rng.permutation(classes)] = run_numbers(even_sizes(classes, request.clients))
    return holder[request.classes]
