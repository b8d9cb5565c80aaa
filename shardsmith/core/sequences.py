"""Sequences that hold no Python object for each member: a million clients must fit in memory."""

import bisect
import dataclasses
import marshal
import operator
import os
import zlib
from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.core.arrays import Ints, boundaries, ranges

T = TypeVar("T")

_BATCH_WEIGHT = 2**12


class _Made(Sequence[T]):
    """Makes each member when it is asked for."""

    @abstractmethod
    def _member(self, place: int) -> T: ...

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._member, range(len(self))[index]))
        return self._member(range(len(self))[index])

    def __iter__(self) -> Iterator[T]:
        return map(self._member, range(len(self)))


class Computed(_Made[T]):
    """Member n is ``make(n)``."""

    def __init__(self, count: int, make: Callable[[int], T]) -> None:
        self._count, self._make = count, make

    def __len__(self) -> int:
        return self._count

    def _member(self, place: int) -> T:
        return self._make(place)


class Ragged(_Made[Ints]):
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

    def _member(self, place: int) -> Ints:
        return self.values[self.bounds[place] : self.bounds[place + 1]]


class Compressed(_Made[T]):
    """A growing list of dataclasses of plain values, of which only the last few are objects."""

    def __init__(self, kind: type[T], members: Iterable[T] = ()) -> None:
        self._kind = kind
        self._batches: list[bytes] = []
        self._ends = [0]
        self._loose: list[T] = []
        self._weight = 0
        self.extend(members)

    def append(self, member: T, weight: int = 1) -> None:
        """``weight`` is about how many values the member holds in lists."""
        self._loose.append(member)
        self._weight += weight
        if self._weight >= _BATCH_WEIGHT:
            kind: Any = self._kind
            values = operator.attrgetter(*(each.name for each in dataclasses.fields(kind)))
            self._batches.append(zlib.compress(marshal.dumps(list(map(values, self._loose))), 1))
            self._ends.append(len(self))
            self._loose, self._weight = [], 0

    def extend(self, members: Iterable[T]) -> None:
        for member in members:
            self.append(member)

    def copy(self) -> "Compressed[T]":
        twin = Compressed(self._kind, self._loose)
        twin._batches, twin._ends = self._batches.copy(), self._ends.copy()
        return twin

    def __len__(self) -> int:
        return self._ends[-1] + len(self._loose)

    def __iter__(self) -> Iterator[T]:
        for number in range(len(self._batches)):
            yield from self._batch(number)
        yield from self._loose

    def _member(self, place: int) -> T:
        """Slow: it unpacks a batch."""
        number = bisect.bisect_right(self._ends, place) - 1
        batch = self._batch(number) if number < len(self._batches) else self._loose
        return batch[place - self._ends[number]]

    def _batch(self, number: int) -> list[T]:
        rows = marshal.loads(zlib.decompress(self._batches[number]))
        return [self._kind(*values) for values in rows]


class NameSet:
    """File names, by 64 bits of their digests."""

    def __init__(self, names: Iterable[str]) -> None:
        self._keys = array("Q", map(self._key, names))
        np.frombuffer(self._keys, np.uint64).sort()

    def __contains__(self, name: str) -> bool:
        place = bisect.bisect_left(self._keys, key := self._key(name))
        return place < len(self._keys) and self._keys[place] == key

    @staticmethod
    def _key(name: str) -> int:
        return xxh3_64_intdigest(os.fsencode(name))
