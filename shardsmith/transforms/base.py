"""A transform turns a source's payload into what an output format stores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import Rejection

# Remarks on a record, such as "has an EXIF orientation", which the build counts: (row, remark).
Remark = Callable[[int, str], None]


@dataclass(frozen=True)
class Tally:
    """How many records got one remark, and the name of the first."""

    count: int
    first: str


@dataclass(frozen=True)
class Transform:
    """Copies payloads as they are. A subclass is pickled for the workers, so keep it small."""

    @property
    def output_bytes(self) -> int | None:
        """About how large a result is, if that is not the size of the payload."""
        return None

    @property
    def is_slow(self) -> bool:
        """Whether a record costs processor time rather than I/O, so that tasks should be short."""
        return False

    @property
    def may_drop(self) -> bool:
        """Whether it leaves out records that are not bad, whatever ``on_error`` says."""
        return False

    def for_client(self, client: int | None) -> "Transform":
        """The transform for one client's records, or with None for those at the root."""
        return self

    def __call__(self, payloads: Sequence[Any], rows: Ints, remark: Remark) -> Sequence[Any]:
        """A value or a `Rejection` for each payload. One array may stand for all the values."""
        return payloads


@dataclass(frozen=True)
class RecordTransform(Transform, ABC):
    """Works record by record. A `DataError` rejects that record alone."""

    @property
    def is_slow(self) -> bool:
        return True

    @abstractmethod
    def convert(self, payload: Any, remark: Callable[[str], None]) -> Any:
        """What is stored for one payload."""

    def __call__(self, payloads: Sequence[Any], rows: Ints, remark: Remark) -> Sequence[Any]:
        return [self._one(*pair, remark) for pair in zip(payloads, rows.tolist(), strict=True)]

    def _one(self, payload: Any, row: int, remark: Remark) -> Any:
        if isinstance(payload, Rejection):
            return payload
        try:
            return self.convert(payload, lambda text: remark(row, text))
        except DataError as error:
            return Rejection(str(error))
