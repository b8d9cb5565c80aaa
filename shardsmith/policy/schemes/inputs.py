"""Check what a caller passes, and turn it into a scheme's request."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.limits import MAX_CLIENTS
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.schemes.columns import column_of
from shardsmith.policy.schemes.counting import numbered
from shardsmith.policy.schemes.request import Matrix, Request
from shardsmith.policy.schemes.size_rule import size_rule


def checked_labels(labels: ArrayLike) -> Ints:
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
    return whole


def request_for(
    labels: Ints,
    rows: Ints,
    params: PartitionParams,
    by: ArrayLike | None,
    matrix: Matrix | None,
    class_names: Mapping[int, str],
) -> Request:
    """The request to divide these ``rows`` of the labels."""
    if not len(rows):
        raise DataError("there are no samples to divide. Give at least one label.")
    column = None if params.by is None else column_of(params.by, by, len(labels), rows)
    if params.partition == "distribution":
        implied = _rows_of(matrix)
    else:
        implied = len(column.values if column else size_rule(params.sizes).listed)
    clients = params.clients or implied
    if clients > MAX_CLIENTS:
        raise DataError(f"that makes {clients:,} clients, but the limit is {MAX_CLIENTS:,}.")
    distinct, classes = numbered(labels[rows])
    sizes, rng = np.bincount(classes), np.random.RandomState(params.seed)
    return Request(params, clients, classes, sizes, distinct, class_names, column, matrix, rng)


def _rows_of(matrix: Matrix | None) -> int:
    if matrix is None or matrix.values.ndim != 2 or not matrix.values.size:
        raise UsageError("matrix must have a row for each client and a column for each class.")
    if (bad := np.argwhere(~np.isfinite(matrix.values) | (matrix.values < 0))).size:
        row, column = bad[0]
        raise DataError(
            f"matrix has {matrix.values[row, column]} for client {row} in column {column}. "
            "Give a count or a share from 0."
        )
    return len(matrix.values)
