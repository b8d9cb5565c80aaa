"""A Python sequence as a source."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import UsageError
from shardsmith.core.index import Fingerprint, Origins, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.storage.identity import fingerprint

T = TypeVar("T")

# Nothing is known of an item's weight, so a worker is to hold only a few at a time.
_ASSUMED_BYTES = 2**20


@dataclass(frozen=True)
class Portable(Generic[T]):
    """Reaches a worker even if it is a lambda, or was defined in a notebook."""

    value: T

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _arrive, (cloudpickle.dumps(self.value),)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"the items or parse cannot be sent to workers ({error}). "
                "Open files and locks inside parse, or set workers to 1."
            ) from None


def _arrive(pickled: bytes) -> Portable[Any]:
    return Portable(pickle.loads(pickled))


@dataclass(frozen=True)
class Items(Store):
    """Each row's payload is the item itself."""

    items: Portable[Sequence[Any]]

    @property
    def sizes(self) -> Ints:
        return np.broadcast_to(np.int64(_ASSUMED_BYTES), len(self.items.value))

    def take(self, rows: Ints) -> "Items":
        return Items(Portable([self.items.value[row] for row in rows.tolist()]))

    def read(self) -> Sequence[Any]:
        return self.items.value

    def name(self, row: int) -> str:
        return f"item {row}"

    def paths(self) -> Iterator[Path]:
        return iter(())

    def origins(self) -> Origins:
        return Origins(["items"], np.zeros(len(self.sizes), np.uint8), np.arange(len(self.sizes)))

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        return fingerprint([])

    def require_unchanged(self, rows: Ints) -> None:
        """There are no files to watch."""


def open_items(items: Sequence[Any]) -> Source:
    labels, splits = np.zeros(len(items), np.uint8), {"train": range(len(items))}
    store = Items(Portable(items))
    return Source(path=Path("items"), kind="items", store=store, labels=labels, splits=splits)
