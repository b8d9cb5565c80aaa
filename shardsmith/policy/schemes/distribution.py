"""The user's own table of clients by classes, in counts or in shares of each class."""

from collections import Counter

import numpy as np

from shardsmith.core.arrays import Floats, Ints
from shardsmith.core.errors import DataError, bullets, did_you_mean, inline
from shardsmith.policy.schemes.request import Cells, Matrix, Request
from shardsmith.policy.schemes.size_rule import ROUNDING
from shardsmith.policy.schemes.sizes import shares_of


def deal(request: Request) -> Ints:
    matrix = request.matrix
    assert matrix is not None
    if len(matrix.values) != request.clients:
        raise DataError(
            f"matrix has {len(matrix.values):,} rows, but clients is {request.clients:,}. "
            "Make them agree."
        )
    classes = _classes(matrix, request)
    titles = matrix.classes or tuple(map(str, request.class_labels.tolist()))
    counts = _counts(matrix.values, request.class_sizes[classes], titles, request.rng)
    clients, columns = np.nonzero(counts)
    return request.hand_out(Cells(classes[columns], clients, counts[clients, columns]))


def _classes(matrix: Matrix, request: Request) -> Ints:
    """The class of each column."""
    labels = request.class_labels.tolist()
    if matrix.classes is None:
        if matrix.values.shape[1] != len(labels):
            raise DataError(
                f"matrix has {matrix.values.shape[1]:,} columns, but there are {len(labels):,} "
                "classes. Give a column for each, or name the classes in a header."
            )
        return np.arange(len(labels))
    names = [request.class_names.get(label, str(label)) for label in labels]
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


def _counts(
    values: Floats, stock: Ints, titles: tuple[str, ...], rng: np.random.RandomState
) -> Ints:
    asked = values.sum(axis=0)
    if (asked <= 1 + ROUNDING).all():
        counts = np.zeros(values.shape, np.int64)
        for column, available in enumerate(stock.tolist()):
            # In random order, or equal shares would always round in favour of the first clients.
            takers = rng.permutation(np.flatnonzero(values[:, column]))
            counts[takers, column] = shares_of(values[takers, column], available)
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
