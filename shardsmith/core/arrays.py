"""Array types, the few array idioms that every layer uses, and `Ragged` lists of numbers."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, overload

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
    """The distinct values, ascending. `numpy.unique` is slower, and imports all of `numpy.ma`."""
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
    """Slices of ``view``, made with no Python loop, which would be slow for small records."""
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


class Ragged(Sequence[Ints]):
    """Arrays end to end: member n is ``values[bounds[n]:bounds[n + 1]]``."""

    def __init__(self, values: Ints, bounds: Ints) -> None:
        self.values, self.bounds = values, bounds

    @classmethod
    def of(cls, arrays: Sequence[Ints]) -> "Ragged":
        values = np.concatenate([np.zeros(0, np.int64), *arrays])
        return cls(values, boundaries([len(each) for each in arrays]))

    @classmethod
    def joined(cls, *pieces: "Ragged") -> "Ragged":
        sizes = np.concatenate([piece.sizes for piece in pieces])
        return cls(np.concatenate([piece.values for piece in pieces]), boundaries(sizes))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    def take(self, members: Ints) -> "Ragged":
        sizes = self.sizes[members]
        return Ragged(self.values[ranges(self.bounds[members], sizes)], boundaries(sizes))

    def without(self, places: Ints) -> "Ragged":
        """A copy that lacks the items at these ascending places of `values`."""
        bounds = self.bounds - np.searchsorted(places, self.bounds)
        return Ragged(np.delete(self.values, places), bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @overload
    def __getitem__(self, index: int) -> Ints: ...

    @overload
    def __getitem__(self, index: slice) -> list[Ints]: ...

    def __getitem__(self, index: int | slice) -> Ints | list[Ints]:
        if isinstance(index, slice):
            return list(map(self._member, range(len(self))[index]))
        return self._member(range(len(self))[index])

    def __iter__(self) -> Iterator[Ints]:
        return map(self._member, range(len(self)))

    def _member(self, place: int) -> Ints:
        return self.values[self.bounds[place] : self.bounds[place + 1]]
