"""A sink writes one format, in two steps that may run in different processes.

`Sink.encode` turns any run of records into bytes that can be laid end to end. Once it is known
which records a file holds, `Sink.finish` adds what depends on that: its head, tail and index.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shardsmith.core.arrays import Ints, windows
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.sidecars.manifest import FileEntry


@dataclass(frozen=True)
class Batch:
    """Consecutive records of one part. ``first`` is the planned place of the first in that part."""

    values: Sequence[Any]
    labels: Ints | None
    rows: Ints
    first: int


@dataclass(frozen=True, kw_only=True)
class Sink(ABC):
    """Base of every sink. One is pickled for the workers, so keep it small."""

    format: ClassVar[str]
    # Whether a part with no records still gets a file.
    keeps_empty: ClassVar[bool] = False
    # Whether each record becomes a file of its own.
    is_loose: ClassVar[bool] = False
    # Whether `encode` takes a memoryview in place of bytes.
    takes_views: ClassVar[bool] = False
    # What a record takes beyond its payload, at the most.
    record_overhead: ClassVar[int] = 0
    # What follows the records, if it is the same in every file.
    tail: ClassVar[bytes] = b""

    max_records: int | None = None
    max_bytes: int | None = None

    @property
    def head_bytes(self) -> int:
        """The room to leave before a file's records, so that finishing need not copy them."""
        return 0

    @property
    def record_bytes(self) -> int | None:
        """The size of every encoded record, if it is fixed: workers can then share a file."""
        return None

    @property
    def rewrites_records(self) -> bool:
        """Whether `finish` never keeps the encoded bytes in place, so both need room."""
        return False

    def encoding(self) -> dict[str, Any]:
        """What a reader must know beyond the format's name. It goes into the manifest."""
        return {}

    def encoded_sizes(self, lengths: Ints, labels: Ints) -> Ints | None:
        """What `encode` will give as the sizes of images of these lengths, if that is known."""
        return None

    def cut_by_bytes(self, sizes: Ints) -> Ints:
        """The boundaries of the runs of records that fill files of at most ``max_bytes``."""
        assert self.max_bytes is not None
        room = self.max_bytes - self.head_bytes - len(self.tail)
        stops = (stop for _, stop in windows(sizes, room, self.max_records))
        return np.fromiter(itertools.chain([0], stops), np.int64)

    def cut_by_count(self, count: int) -> Ints:
        """The same without ``max_bytes``, for one record or more."""
        return np.append(np.arange(0, count, min(self.max_records or count, count)), count)

    @abstractmethod
    def encode(self, batch: Batch) -> tuple[Sequence[Piece], Ints]:
        """The bytes of these records, and the size of each."""

    @abstractmethod
    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        """Write the files of one shard."""
