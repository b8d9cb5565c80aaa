"""Splits by position, as the original scripts of `cifar`, `segmentation` and `face` make them."""

import math
import random
from fractions import Fraction

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError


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


def shuffle_and_hold_out(count: int, batch_size: int, val: float, seed: int) -> tuple[Ints, Ints]:
    """Return the validation rows, which are whole batches, and the rest, both shuffled."""
    order = np.random.RandomState(seed).permutation(count)
    held = round(math.ceil(count / batch_size) * as_typed(val)) * batch_size
    return order[:held], order[held:]


def assign_batches(rows: Ints, batch_size: int, clients: int) -> list[Ints]:
    """Return each client's rows: a batch to each in turn, as in Zeno++ (Xie et al., ICML 2020)."""
    if (batches := math.ceil(len(rows) / batch_size)) < clients:
        raise DataError(
            f"has {batches:,} batches of {batch_size} to assign, but clients is {clients:,}. "
            "Lower clients, batch_size or val."
        )
    owners = np.arange(len(rows)) // batch_size % clients
    return np.split(rows[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1])
