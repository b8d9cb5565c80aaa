"""Divide labelled samples among clients, with no files involved."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import UsageError
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.schemes.counting import members
from shardsmith.policy.schemes.draw import draw
from shardsmith.policy.schemes.inputs import checked_labels, request_for
from shardsmith.policy.schemes.request import Matrix

__all__ = ["partition"]


def partition(
    labels: ArrayLike,
    scheme: str = "iid",
    *,
    clients: int | None = None,
    by: ArrayLike | None = None,
    matrix: ArrayLike | Matrix | None = None,
    **settings: float | str | Sequence[float] | None,
) -> list[Ints]:
    """The ascending indices of each client's samples.

    ``settings`` are ``seed``, ``alpha``, ``balance``, ``sizes``, ``classes_per_client``,
    ``shards_per_client``, ``strictness``, ``min_size`` and ``target_skew``, as declared in
    `PartitionParams`. ``by`` holds a value for each sample, and ``matrix`` a row for each client.

    >>> [len(part) for part in partition([0, 0, 1, 1, 2, 2], "iid", sizes=[4, 2], seed=1)]
    [4, 2]
    """
    for name in ("partition", "client_test", "metadata", "from_partition"):
        if name in settings:
            raise UsageError(f"partition() does not take {name}, which belongs to split.")
    # The declarations name a column and a file, where this function is handed their contents.
    named = {name: name for name, given in (("by", by), ("matrix", matrix)) if given is not None}
    params = PartitionParams.parse({"partition": scheme, "clients": clients, **named, **settings})
    if not params.has_clients:
        raise UsageError("clients is missing. Give their number.")
    checked = checked_labels(labels)
    rows = np.arange(len(checked))
    request = request_for(checked, rows, params, by, _as_matrix(matrix), {})
    return list(members(draw(request).train, request.clients, rows))


def _as_matrix(matrix: ArrayLike | Matrix | None) -> Matrix | None:
    if matrix is None or isinstance(matrix, Matrix):
        return matrix
    try:
        return Matrix(np.asarray(matrix, np.float64))
    except (TypeError, ValueError):
        raise UsageError("matrix must be rows of numbers, all of one length.") from None
