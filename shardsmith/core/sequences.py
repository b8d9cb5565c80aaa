"""`Ragged`: many lists of numbers in two arrays, such as the samples of every client."""

from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, ranges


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
        """Less these ascending places of `values`."""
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
