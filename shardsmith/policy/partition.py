"""Divide labelled samples among clients, with no files involved."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, UsageError
from shardsmith.policy.assignment import assign_clients
from shardsmith.policy.columns import column_of
from shardsmith.policy.counting import members
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.partitioners.base import Matrix, Samples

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
    """Return the ascending indices of each client's samples.

    ``labels`` and ``by`` hold a value for each sample, and ``matrix`` a row for each client.
    ``settings`` are ``seed``, ``min_size`` and the scheme's own parameters, such as ``alpha``.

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
    checked = _checked_labels(labels)
    rows = np.arange(len(checked))
    column = None if by is None else column_of("by", by, len(rows), rows)
    assigned = assign_clients(Samples.of(checked, column, _as_matrix(matrix)), params)
    return list(members(assigned.train, assigned.clients, rows))


def _checked_labels(labels: ArrayLike) -> Ints:
    array = np.asarray(labels)
    if array.ndim != 1:
        raise UsageError(f"labels has the shape {array.shape}. Give one label for each sample.")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"labels has the type {array.dtype}. Give whole numbers from 0.")
    with np.errstate(invalid="ignore"):
        whole = array if array.dtype == np.int32 else array.astype(np.int64, copy=False)
    if (bad := (whole < 0) | (whole != array)).any():
        raise DataError(
            f"sample {bad.argmax()} has the label {array[bad.argmax()]}. Give whole numbers from 0."
        )
    if not len(whole):
        raise DataError("there are no samples to divide. Give at least one label.")
    return whole


def _as_matrix(matrix: ArrayLike | Matrix | None) -> Matrix | None:
    if matrix is None or isinstance(matrix, Matrix):
        return matrix
    try:
        return Matrix(np.asarray(matrix, np.float64))
    except (TypeError, ValueError):
        raise UsageError("matrix must be rows of numbers, all of one length.") from None
