"""Client sizes, for the schemes that fix them in advance."""

import math

import numpy as np

from shardsmith.core.arrays import Floats, Ints, even_sizes
from shardsmith.core.errors import DataError
from shardsmith.policy.schemes.counting import apportion
from shardsmith.policy.schemes.request import Request
from shardsmith.policy.schemes.size_rule import ROUNDING, SizeRule, size_rule


def client_sizes(request: Request) -> Ints:
    """They add up to all the samples, unless a list asks for fewer."""
    rule = size_rule(request.params.sizes)
    if rule.kind == "equal":
        return even_sizes(request.samples, request.clients)
    if rule.kind == "shares":
        return shares_of(np.array(rule.listed), request.samples)
    if rule.kind != "counts":
        return apportion(_weights(rule, request), request.samples)
    if (asked := sum(map(int, rule.listed))) > request.samples:
        raise DataError(
            f"sizes adds up to {asked:,}, but there are only {request.samples:,} samples to "
            "divide. Lower the counts, or give shares."
        )
    return np.array(rule.listed, np.int64)


def shares_of(shares: Floats, available: int) -> Ints:
    """Counts for shares that add up to at most 1."""
    whole = math.fsum(shares.tolist())
    total = available if whole >= 1 - ROUNDING else round(whole * available)
    return apportion(shares, total) if total else np.zeros(len(shares), np.int64)


def _weights(rule: SizeRule, request: Request) -> Floats:
    ranks = np.arange(1.0, request.clients + 1)
    if rule.kind in ("linear", "square"):
        return ranks if rule.kind == "linear" else ranks * ranks
    logs = ranks if rule.kind == "exponential" else request.rng.normal(0, rule.sigma, len(ranks))
    weights: Floats = np.exp(logs - logs.max())  # so that nothing overflows
    return weights
