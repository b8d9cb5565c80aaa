"""What federated-learning papers do to a training set besides partitioning it."""

from decimal import Context, Decimal

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Ints, Mask
from shardsmith.policy.counting import floor_share, shuffled_within, sum_before
from shardsmith.policy.shares import as_typed

# Each step has a stream of its own, so that turning one on changes no other.
_TAIL_STREAM, _NOISE_STREAM = 2, 3


def long_tail(classes: Ints, factor: float, seed: int) -> Mask:
    """Mark the samples that an exponential long tail keeps (Cui et al., CVPR 2019).

    Class k of K, numbered from 0 without gaps, keeps floor(m * factor ** (-k / (K - 1))) samples
    at random, where m is the mean class size. Departure: it keeps at least one.
    """
    count = int(classes.max()) + 1
    caps = np.array([_tail_size(len(classes), count, k, factor) for k in range(count)])
    return _first(classes, caps, RandomState([seed, _TAIL_STREAM]))


def _tail_size(samples: int, classes: int, k: int, factor: float) -> int:
    # A float's power differs between machines, and may fall just short of a whole number.
    exact = Context(prec=40)
    power = exact.power(Decimal(str(factor)), exact.divide(-k, max(classes - 1, 1)))
    return max(int(Context(prec=30).multiply(exact.divide(samples, classes), power)), 1)


def label_noise(owners: Ints, classes: Ints, share: float, client_share: float, seed: int) -> Ints:
    """Return each sample's class after symmetric noise. Classes are numbered without gaps.

    On ``client_share`` of the clients, and at least one, ``share`` of the samples get another
    class, drawn uniformly. FedCorr (Xu et al., CVPR 2022) draws each client's rate instead.
    """
    rng, sizes, count = RandomState([seed, _NOISE_STREAM]), np.bincount(owners), classes.max() + 1
    quotas = floor_share(sizes, share)
    quotas[rng.permutation(len(sizes))[max(int(len(sizes) * as_typed(client_share)), 1) :]] = 0
    is_noisy, noisy = _first(owners, quotas, rng), classes.astype(np.int64)
    noisy[is_noisy] += rng.randint(1, count, int(is_noisy.sum()), np.int64)
    noisy[is_noisy] %= count
    return noisy


def _first(keys: Ints, counts: Ints, rng: RandomState) -> Mask:
    """Mark up to ``counts[key]`` samples of each key, at random."""
    order = shuffled_within(keys, rng)
    is_marked = np.zeros(len(keys), bool)
    is_marked[order] = sum_before(keys[order], np.ones_like(order)) < counts[keys[order]]
    return is_marked
