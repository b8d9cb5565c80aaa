"""Array types, and the few array idioms that every layer uses."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.uint8]


def boundaries(sizes: Ints | list[int]) -> NDArray[np.int64]:
    """Where consecutive runs of these sizes begin, and where the last one ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=bounds[1:])
    return bounds


def even_sizes(total: int, runs: int) -> NDArray[np.int64]:
    """Sizes of equal runs; the first ``total % runs`` get one more."""
    sizes = np.full(runs, total // runs, np.int64)
    sizes[: total % runs] += 1
    return sizes


def distinct(values: NDArray[T]) -> NDArray[T]:
    """In ascending order. `numpy.unique` is slower at it, and first imports all of `numpy.ma`."""
    return _without_repeats(
        np.sort(_without_repeats(values), kind="stable" if values.itemsize == 1 else None)
    )


def _without_repeats(values: NDArray[T]) -> NDArray[T]:
    later = values[1:]
    return np.concatenate([values[:1], later.take((later != values[:-1]).nonzero()[0])])


def ranges(starts: Ints, sizes: Ints) -> NDArray[np.int64]:
    """``range(start, start + size)`` for each pair, joined."""
    bounds = boundaries(sizes)
    joined = np.repeat(starts.astype(np.int64) - bounds[:-1], sizes)
    joined += np.arange(bounds[-1])
    return joined


def views_of(view: memoryview, starts: Ints, stops: Ints) -> Iterator[memoryview]:
    """Without a line of Python for each, which would cost more than hashing a small record."""
    return map(view.__getitem__, map(slice, starts.tolist(), stops.tolist()))


def items_at(view: memoryview, starts: Ints, kind: str) -> NDArray[Any]:
    """A copy of the item of this NumPy type at each byte offset. Items may overlap."""
    count = len(view) - np.dtype(kind).itemsize + 1
    return np.ndarray(count, kind, view, strides=(1,))[starts]


def windows(weights: Ints, budget: int, at_most: int | None = None) -> Iterator[tuple[int, int]]:
    """Cut into runs that weigh at most ``budget`` (one item may exceed it) and hold ``at_most``."""
    bounds = boundaries(weights)
    start = 0
    while start < len(weights):
        fitting = int(np.searchsorted(bounds, bounds[start] + budget, side="right")) - 1
        stop = max(fitting if at_most is None else min(fitting, start + at_most), start + 1)
        yield start, stop
        start = stop


def components(count: int, first: Ints, second: Ints) -> NDArray[np.int64]:
    """For each of ``count`` items, the lowest that a chain of these pairs joins it to."""
    lowest = np.arange(count, dtype=np.int64)
    while len(first):
        first, second = np.minimum(first, second), np.maximum(first, second)
        np.minimum.at(lowest, second, first)
        while ((shorter := lowest[lowest]) != lowest).any():
            lowest = shorter
        is_apart = lowest[first] != lowest[second]
        first, second = lowest[first[is_apart]], lowest[second[is_apart]]
    return lowest
