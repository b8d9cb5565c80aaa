"""Shuffle, then cut (McMahan et al., AISTATS 2017, there with equal sizes only)."""

from shardsmith.core.arrays import Ints
from shardsmith.policy.schemes.request import Request
from shardsmith.policy.schemes.sizes import client_sizes


def deal(request: Request) -> Ints:
    sizes = client_sizes(request)
    return request.cut(request.rng.permutation(request.samples), sizes)
