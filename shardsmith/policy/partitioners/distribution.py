"""The scheme that follows a table which the user wrote."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import RandomState

from shardsmith.core.arrays import Floats, Ints
from shardsmith.core.errors import DataError, UsageError, bullets, did_you_mean, inline
from shardsmith.core.params import REQUIRED, option
from shardsmith.policy.counting import ROUNDING, counts_for_shares
from shardsmith.policy.partitioners.base import (
    Matrix,
    Partitioner,
    Samples,
    SparseCounts,
    assign_counts,
)


@dataclass(frozen=True, kw_only=True)
class DistributionPartitioner(Partitioner):
    """Each client gets its row of a table of clients by classes, in counts or in shares."""

    matrix: Path = option(
        REQUIRED,
        "a CSV of clients by classes, in counts or in shares of each class",
        recorded="file",
        metavar="FILE",
    )

    @property
    def implies_clients(self) -> bool:
        return True

    def count_clients(self, samples: Samples) -> int:
        return len(_checked(samples.matrix).values)

    @property
    def small_client_fix(self) -> str:
        return "raise that row of matrix"

    def assign(self, samples: Samples, clients: int, rng: RandomState) -> Ints:
        matrix = _checked(samples.matrix)
        if len(matrix.values) != clients:
            raise DataError(
                f"matrix has {len(matrix.values):,} rows, but clients is {clients:,}. "
                "Make them agree."
            )
        classes = _classes(matrix, samples)
        titles = matrix.classes or tuple(map(str, samples.class_labels.tolist()))
        counts = _counts(matrix.values, samples.class_sizes[classes], titles, rng)
        rows, columns = np.nonzero(counts)
        return assign_counts(
            samples, SparseCounts(classes[columns], rows, counts[rows, columns]), rng
        )


def _checked(matrix: Matrix | None) -> Matrix:
    if matrix is None or matrix.values.ndim != 2 or not matrix.values.size:
        raise UsageError("matrix must have a row for each client and a column for each class.")
    if (bad := np.argwhere(~np.isfinite(matrix.values) | (matrix.values < 0))).size:
        row, column = bad[0]
        raise DataError(
            f"matrix has {matrix.values[row, column]} for client {row} in column {column}. "
            "Give a count or a share from 0."
        )
    return matrix


def _classes(matrix: Matrix, samples: Samples) -> Ints:
    """The class of each column."""
    labels = samples.class_labels.tolist()
    if matrix.classes is None:
        if matrix.values.shape[1] != len(labels):
            raise DataError(
                f"matrix has {matrix.values.shape[1]:,} columns, but there are {len(labels):,} "
                "classes. Give a column for each, or name the classes in a header."
            )
        return np.arange(len(labels))
    names = [samples.class_names.get(label, str(label)) for label in labels]
    classes = _named(matrix.classes, names, labels)
    if (repeats := np.bincount(classes)).max() > 1:
        raise DataError(f"matrix has class {names[repeats.argmax()]} twice. Keep one column.")
    return classes


def _named(titles: tuple[str, ...], names: list[str], labels: list[int]) -> Ints:
    """Read all titles one way: as names, else as names in any case, else as labels."""
    readings = [
        (titles, names),
        ([title.casefold() for title in titles], [name.casefold() for name in names]),
        (titles, [str(label) for label in labels]),
    ]
    wanted, known = min(readings, key=lambda pair: len(set(pair[0]) - set(pair[1])))
    bearers, place = Counter(known), {name: number for number, name in enumerate(known)}
    for title, key in zip(titles, wanted, strict=True):
        if bearers[key] != 1:
            raise DataError(
                f"matrix has a column {title}, which names {bearers[key] or 'no'} classes. "
                f"Use labels, or the names {inline(names)}.{did_you_mean(title, names)}"
            )
    return np.array([place[key] for key in wanted])


def _counts(values: Floats, stock: Ints, titles: tuple[str, ...], rng: RandomState) -> Ints:
    asked = values.sum(axis=0)
    if (asked <= 1 + ROUNDING).all():
        counts = np.zeros(values.shape, np.int64)
        for column, available in enumerate(stock.tolist()):
            # In random order, or equal shares would always round in favour of the first clients.
            takers = rng.permutation(np.flatnonzero(values[:, column]))
            counts[takers, column] = counts_for_shares(values[takers, column], available)
        return counts
    if (values % 1).any():
        column = int(asked.argmax())
        raise DataError(
            f"the shares of class {titles[column]} in matrix add up to {asked[column]:g}. "
            "Make each column add up to at most 1, or give whole counts."
        )
    if over := np.flatnonzero(asked > stock).tolist():
        lines = [f"class {titles[i]}: {asked[i]:,.0f} asked, {stock[i]:,} there" for i in over]
        raise DataError(
            f"matrix asks for more samples than there are. Lower these columns:{bullets(lines)}"
        )
    return values.astype(np.int64)
