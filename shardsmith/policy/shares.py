"""Divide items into training, validation and test sets by shares."""

import math
import random
from fractions import Fraction

import numpy as np

from shardsmith.core.arrays import Ints


def as_typed(share: float) -> Fraction:
    """A share in exact decimal, so that 0.29 of 100 is 29, not a float's 28."""
    return Fraction(str(share))


def shuffled(count: int, seed: int) -> Ints:
    """The order that `random.Random(seed).shuffle` gives a list of this length."""
    order = list(range(count))
    random.Random(seed).shuffle(order)
    return np.array(order, np.int64)


def split_by_shares(order: Ints, val: float, test: float) -> dict[str, Ints]:
    """Validation first, then test."""
    in_val, in_test = (math.floor(len(order) * as_typed(share)) for share in (val, test))
    held = in_val + in_test
    return {"train": order[held:], "val": order[:in_val], "test": order[in_val:held]}
