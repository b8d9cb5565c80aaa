"""Decide the place of every sample of a training split: a holdout, a client, or unused."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.sequences import Ragged
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.policy.schemes.columns import column_of
from shardsmith.policy.schemes.counting import compact, members, numbered
from shardsmith.policy.schemes.draw import draw
from shardsmith.policy.schemes.holdouts import hold_out
from shardsmith.policy.schemes.inputs import checked_labels, request_for
from shardsmith.policy.schemes.request import NOBODY, Matrix
from shardsmith.policy.schemes.skew import skew

# Keeps the holdouts' stream apart from the partition's when both seeds are the same number.
_HOLDOUT_STREAM = 1
_HOLDOUT_SETTINGS = ("group_by", "holdout_seed", "test", "val")


@dataclass(frozen=True, eq=False, kw_only=True)
class Assignment:
    """Ascending indices. Each of ``samples`` is in exactly one of the lists, or in `train`."""

    scheme: str
    parameters: dict[str, Any]
    samples: int
    clients: Ragged
    client_test: Ragged  # as long as clients
    val: Ints
    test: Ints
    unused: Ints
    moved: int = 0
    skew: float = 0.0  # of clients, without client_test

    @property
    def train(self) -> Ints:
        """The training samples that are on no client: all of them, if there are no clients."""
        free = np.ones(self.samples, bool)
        free[
            np.concatenate([self.clients.values, self.client_test.values, self.val, self.test])
        ] = False
        free[self.unused] = False
        return np.flatnonzero(free)


def assign(
    labels: ArrayLike,
    eligible: Ints,
    params: PartitionParams,
    holdouts: HoldoutParams,
    *,
    by: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    matrix: Matrix | None = None,
    class_names: Mapping[int, str] | None = None,
) -> Assignment:
    """Take the holdouts from ``eligible``, divide the rest, then take each client's test set.

    ``labels``, ``by`` and ``groups`` cover the whole split. ``class_names``, by label, lets a
    matrix name its columns.
    """
    checked, eligible = checked_labels(labels), compact(np.asarray(eligible))
    if not len(eligible):
        raise DataError("there are no samples to divide. Check the source and the chosen classes.")
    group_of = None
    if holdouts.group_by is not None or groups is not None:
        group_of = column_of(holdouts.group_by or "groups", groups, len(checked), eligible).places
    rng = np.random.RandomState([holdouts.holdout_seed, _HOLDOUT_STREAM])
    val, test = hold_out(numbered(checked[eligible])[1], group_of, holdouts, rng)
    unused = np.ones(len(checked), bool)
    unused[eligible] = False
    undivided = Assignment(
        scheme=params.partition,
        parameters={each: getattr(holdouts, each) for each in _HOLDOUT_SETTINGS},
        samples=len(checked),
        clients=Ragged.of([]),
        client_test=Ragged.of([]),
        val=eligible[val],
        test=eligible[test],
        unused=np.flatnonzero(unused),
    )
    if not params.has_clients:
        return undivided

    free = ~(val | test)
    rows = eligible if free.all() else eligible[free]
    request = request_for(checked, rows, params, by, matrix, class_names or {})
    drawn = draw(request, None if group_of is None else group_of[free])
    unused[rows[(drawn.train == NOBODY) & (drawn.test == NOBODY)]] = True
    used = undivided.parameters | params.scheme_settings() | {"clients": request.clients}
    if "alpha" in used:
        used["alpha"] = drawn.alpha
    return dataclasses.replace(
        undivided,
        parameters=dict(sorted(used.items())),
        skew=skew(drawn.train, request.classes),
        clients=members(drawn.train, request.clients, rows),
        client_test=members(drawn.test, request.clients, rows),
        unused=np.flatnonzero(unused),
        moved=drawn.moved,
    )
