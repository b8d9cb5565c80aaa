"""The steps that federated-learning papers add to a partition, and their parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import SampleIndex
from shardsmith.core.params import Check, Params, between, option
from shardsmith.pipelines.holdouts import Holdouts, column_in
from shardsmith.policy.classes import new_labels
from shardsmith.policy.client_tests import deal_in_proportion
from shardsmith.policy.counting import count_pairs, members, numbered, run_numbers
from shardsmith.policy.partition_params import require_with
from shardsmith.policy.partitioners.base import NO_CLIENT
from shardsmith.policy.partitioners.by_column import share_values
from shardsmith.policy.protocols import label_noise, long_tail
from shardsmith.sidecars.partition import NoisyLabel, PartitionFile

Index = TypeVar("Index", bound=SampleIndex)

_UP_TO_ALL = Check(lambda share: 0 < share <= 1, "a share above 0 and up to 1, such as 0.2")
_DEAL_STREAM = 4


@dataclass(frozen=True, kw_only=True)
class DealParams(Params):
    """The step that applies to masks as it does to labels."""

    deal_test: bool = option(
        False, "give each client the part of the test split that matches its data", released=False
    )


@dataclass(frozen=True, kw_only=True)
class ProtocolParams(DealParams):
    pool_splits: bool = option(
        False, "join the source's own splits before anything is drawn", released=False
    )
    long_tail: float | None = option(
        None,
        "thin the training classes exponentially, the last to 1/FACTOR of the first",
        Check(lambda factor: factor >= 1, "at least 1: give 100 where a paper's code has 0.01"),
        metavar="FACTOR",
        released=None,
    )
    label_noise: float = option(
        0.0,
        "the share of a client's training labels that become another class",
        between(0, 1),
        released=0.0,
    )
    noisy_clients: float = option(
        1.0, "the share of the clients that have label noise", _UP_TO_ALL, released=1.0
    )
    rotate: tuple[int, ...] | None = option(
        None,
        "turn client i's images counter-clockwise by angle i of this list, going round it",
        Check(lambda angle: angle in (0, 90, 180, 270), "0, 90, 180 or 270"),
        metavar="LIST",
        released=None,
    )

    def check_together(self) -> None:
        super().check_together()
        require_with(self, "noisy_clients", "label_noise")
        if self.rotate == ():
            raise UsageError("rotate is empty. List some angles, or leave it out.")


def pooled(index: Index) -> Index:
    """Return the index with all of its rows in the training split."""
    return replace(index, splits={"train": range(len(index))})


def cut_tail(
    held: Holdouts, index: SampleIndex, classes: Sequence[int], factor: float, seed: int
) -> Holdouts:
    """Drop training rows to leave a long tail. ``classes`` are the labels from head to tail."""
    ranks = numbered(new_labels(index.labels[held.train], classes))[1]
    is_kept = long_tail(ranks, factor, seed)
    return replace(
        held,
        train=held.train[is_kept],
        groups=None if held.groups is None else held.groups[is_kept],
        dropped=held.dropped | {"is cut by long_tail": held.train[~is_kept]},
    )


def name_clients(partition: PartitionFile, index: SampleIndex, by: str) -> PartitionFile:
    """Record the values of the column ``by`` that each client has."""
    rows = np.concatenate([partition.clients.values, partition.client_test.values])
    owners = np.concatenate(
        [run_numbers(partition.clients.sizes), run_numbers(partition.client_test.sizes)]
    )
    column = column_in(index, by, rows)
    assert column is not None
    clients, places, _ = count_pairs(owners, column.places)
    of_client = members(clients, len(partition.clients), places)
    return replace(partition, client_values=[list(map(str, column.values[n])) for n in of_client])


def deal_test(
    partition: PartitionFile, index: SampleIndex, by: str | None, seed: int
) -> PartitionFile:
    """Give the clients the test split: by the column ``by`` if it made them, or else by class."""
    tests = partition.test if len(partition.test) else partition.own_rows(index, "test")
    if not len(tests):
        raise DataError(
            "has no test split for deal_test to deal. Hold one out with test, or use client_test."
        )
    rng, trained = RandomState([seed, _DEAL_STREAM]), partition.clients
    classes = numbered(index.labels)[1]
    if by is None:
        owners = run_numbers(trained.sizes)
        dealt = deal_in_proportion(owners, classes[trained.values], classes[tests], rng)
        fix = "there are too few of its classes. Lower clients, or use client_test."
    else:
        tests = tests[np.isin(classes[tests], classes[trained.values])]
        dealt = _to_owners(partition.client_values, index, by, tests, classes[tests], rng)
        fix = f"too few have its value of {by}. Lower clients, or use client_test."
    lists = members(dealt, len(trained), tests)
    if not lists.sizes.all():
        raise DataError(f"deal_test leaves client {lists.sizes.argmin()} no test sample: {fix}")
    return replace(partition, dealt_test=lists)


def _to_owners(
    client_values: list[list[str]],
    index: SampleIndex,
    by: str,
    rows: Ints,
    classes: Ints,
    rng: RandomState,
) -> Ints:
    """Return each row's client, or `NO_CLIENT` if none has its value."""
    column = column_in(index, by, rows)
    assert column is not None
    holders: dict[str, list[int]] = {}
    for client, values in enumerate(client_values):
        for value in values:
            holders.setdefault(value, []).append(client)
    of_value = [holders.get(str(value), [NO_CLIENT]) for value in column.values]
    turns = share_values(column.places, classes, np.array(list(map(len, of_value))), rng)
    return np.concatenate(of_value)[turns]


def add_noise(
    partition: PartitionFile, index: SampleIndex, rows: Ints, params: ProtocolParams, seed: int
) -> PartitionFile:
    """Record wrong labels for some training samples. Without clients, they are ``rows``."""
    owners = np.zeros_like(rows)
    if partition.clients:
        rows, owners = partition.clients.values, run_numbers(partition.clients.sizes)
    labels, classes = numbered(index.labels[rows])
    if len(labels) < 2:
        raise DataError("has one class, so label_noise has no other to give. Remove it.")
    noisy = label_noise(owners, classes, params.label_noise, params.noisy_clients, seed)
    if not len(changed := np.flatnonzero(noisy != classes)):
        raise DataError(
            f"label_noise is {params.label_noise}, which of each noisy client's samples is less "
            "than one. Raise it, or lower clients."
        )
    names = [index.class_name(label).source for label in labels.tolist()]
    found = (NoisyLabel(int(rows[n]), names[noisy[n]], names[classes[n]]) for n in changed.tolist())
    return replace(partition, noisy_labels=sorted(found))
