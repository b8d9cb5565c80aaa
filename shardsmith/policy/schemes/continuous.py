"""Sort by a noisy copy of a numeric column, then cut, as Flower Datasets' ContinuousPartitioner.

Departures: equal values are in random order, not in the source's, and a constant column is allowed.
"""

import numpy as np

from shardsmith.core.arrays import Floats, Ints, even_sizes
from shardsmith.policy.schemes.request import Request


def deal(request: Request) -> Ints:
    strictness = request.params.strictness
    assert request.by is not None
    assert strictness is not None
    noise = request.rng.standard_normal(request.samples)
    score = strictness * _z_scores(request.by.numbers()) + (1 - strictness) * noise
    return request.cut(np.lexsort((noise, score)), even_sizes(request.samples, request.clients))


def _z_scores(values: Floats) -> Floats:
    if values.min() == values.max():
        return np.zeros_like(values)
    scaled = values / np.abs(values).max()  # so that no square overflows
    scores: Floats = (scaled - scaled.mean()) / scaled.std()
    return scores
