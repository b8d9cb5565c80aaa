"""Shuffle into batches and assign them to workers, as Zeno++ (Xie et al., ICML 2020) does."""

import math

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.policy.shares import as_typed


def shuffle_and_hold_out(count: int, batch_size: int, val: float, seed: int) -> tuple[Ints, Ints]:
    """Return the validation rows, which are whole batches, and the rest, both shuffled."""
    order = np.random.RandomState(seed).permutation(count)
    held = round(math.ceil(count / batch_size) * as_typed(val)) * batch_size
    return order[:held], order[held:]


def assign_batches(rows: Ints, batch_size: int, clients: int) -> list[Ints]:
    """Return each client's rows, giving a batch to each in turn."""
    if (batches := math.ceil(len(rows) / batch_size)) < clients:
        raise DataError(
            f"has {batches:,} batches of {batch_size} to deal, but clients is {clients:,}. "
            "Lower clients, batch_size or val."
        )
    owners = np.arange(len(rows)) // batch_size % clients
    return np.split(rows[np.argsort(owners, kind="stable")], np.cumsum(np.bincount(owners))[:-1])
