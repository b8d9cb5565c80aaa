"""The writing side of a format: an `Output` holds its settings and opens a writer for each shard.

One `ShardWriter` owns its files from the first byte to the last, so a library can be one. The
engine decides which records go to which shard, in which process, and what happens after a crash.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.coerce import ByteCount
from shardsmith.core.hashing import Hasher, chunks_of
from shardsmith.core.index import Source
from shardsmith.core.params import Params, at_least, between, option
from shardsmith.core.plan import Part, Plan
from shardsmith.sidecars.manifest import ClassEntry, FileEntry, Manifest

Piece = bytes | bytearray | memoryview

_WRITTEN_BACK_BYTES = 2**18


@dataclass(frozen=True, kw_only=True)
class OutputSettings(Params):
    """The parameters of `split` that only some formats honour: those that `Output.takes` names."""

    size: int | None = option(
        None, "resize and crop to a square of this side (default: copy images)", between(1, 8192)
    )
    max_per_file: int | None = option(
        None, "tfrecord, webdataset, parquet, huggingface: the most records in a file", at_least(1)
    )
    max_bytes: ByteCount | None = option(
        None,
        "tfrecord, webdataset, parquet, huggingface: the largest file, such as 200MB",
        at_least(1),
        metavar="SIZE",
    )
    layout: Literal["fedfr", "plain", "insightface"] = option(
        "fedfr", "recordio: the output's layout; DALI needs plain"
    )
    rename: dict[str, str] | None = option(
        None,
        "parquet, huggingface: a column's new name, such as image=img; may be repeated",
        metavar="OLD=NEW",
        released=None,
    )
    drop_columns: tuple[str, ...] | None = option(
        None,
        "parquet, huggingface: the source's columns to leave out",
        metavar="LIST",
        released=None,
    )
    mean: tuple[float, ...] = option(
        (0.5,),
        "pfllib: what to subtract from pixel / 255; one number, or one for each channel",
        between(0, 1),
        released=(0.5,),
    )
    std: tuple[float, ...] = option(
        (0.5,), "pfllib: what to divide by after that", between(0.001, 1), released=(0.5,)
    )
    shuffle: bool | None = option(
        None, "mix each client's records (default: for tfrecord, webdataset and parquet)"
    )


@dataclass(frozen=True)
class OutputRequest:
    """What `split` asks of a format. ``shape`` is height, width and channels, for pixels."""

    settings: OutputSettings
    source: Source
    classes: Sequence[ClassEntry]
    shape: tuple[int, int, int] | None
    parts: Sequence[Part] = ()
    # Whether labels are the source's own numbers, so that its other classes still have theirs.
    keeps_labels: bool = False
    # How the samples were divided: see `PartitionFile.settings`.
    partition: Mapping[str, Any] = field(default_factory=dict)
    # With "segmentation", each value is an "image" file and a "mask" file, and there are no labels.
    content: str = "classification"


@dataclass(frozen=True)
class RecordBatch:
    """Consecutive records: what the transform made of each, its label and its source row.

    ``keys`` are the numbers to name them by: their rows, unless an earlier version gave others.
    """

    values: Sequence[Any]
    labels: Ints | None
    rows: Ints
    keys: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, span: slice) -> "RecordBatch":
        labels = None if self.labels is None else self.labels[span]
        return RecordBatch(self.values[span], labels, self.rows[span], self.keys[span])


@dataclass(frozen=True)
class ShardTarget:
    """The shard that a writer is to write: ``name`` is relative to the dataset ``folder``."""

    folder: Path
    name: str
    part: Part
    # The most records that it may get. It gets just so many, unless it is cut or some are skipped.
    planned_records: int


@dataclass(frozen=True)
class WrittenShards:
    """A dataset whose shards are written: its manifest so far, its classes, and their records."""

    manifest: Manifest
    classes: Sequence[ClassEntry]
    plan: Plan


class ShardWriter(ABC):
    """Writes one shard, and the small files that go with it, such as its index."""

    @abstractmethod
    def write(self, batch: RecordBatch) -> None:
        """Append these records."""

    @abstractmethod
    def close(self) -> list[FileEntry]:
        """Finish the files, and return their manifest entries."""

    def save(self) -> list[FileEntry]:
        """Describe the unfinished files, if `restore` could continue them after a crash."""
        return []

    def restore(self, saved: Sequence[FileEntry]) -> None:
        """Continue from the point at which `save` returned ``saved``."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Output(ABC):
    """How one dataset is written. It is pickled for the workers, so keep it small."""

    format: ClassVar[str]
    # The `OutputSettings` that it honours. Setting any other is refused.
    takes: ClassVar[frozenset[str]] = frozenset({"size", "shuffle"})
    # Whether it takes uint8 arrays of height x width x channels, rather than encoded images.
    stores_pixels: ClassVar[bool] = False
    # Whether its labels must be 0 to N - 1, whatever the source's are.
    counts_from_zero: ClassVar[bool] = False
    # Whether a part with no records still gets a shard.
    keeps_empty: ClassVar[bool] = False
    # Whether loaders stream it in order, so that `split` mixes its records by default.
    is_streamed: ClassVar[bool] = False
    # Whether each record becomes a file of its own.
    is_loose: ClassVar[bool] = False
    # About what a record takes beyond its image, and what a shard takes beyond its records.
    record_overhead: ClassVar[int] = 0
    shard_overhead: ClassVar[int] = 0

    # Where a part is cut into shards.
    max_records: int | None = None
    max_bytes: int | None = None
    # Whether each client's folder, and each split's, gets what it needs to be read by itself.
    standalone: bool = False

    @classmethod
    def for_split(cls, request: OutputRequest) -> "Output":
        """Return the output with which `split` writes this format."""
        return cls(max_records=request.settings.max_per_file, max_bytes=request.settings.max_bytes)

    @property
    def sorts_by_label(self) -> bool:
        """Whether each part's records must come in the order of their labels."""
        return False

    @property
    def has_series(self) -> bool:
        """Whether a part can have several shards."""
        return "max_per_file" in self.takes

    def beyond_images(self, rows: Ints) -> bytes:
        """Describe what else of the source a shard with these rows holds, for its recipe."""
        return b""

    def for_rows(self, rows: Ints) -> "Output":
        """Return what a task needs that writes only these rows of the source."""
        return self

    @abstractmethod
    def name(self, part: Part, number: int, count: int) -> str:
        """Return the path of shard ``number`` of the ``count`` that a part is cut into."""

    @abstractmethod
    def open(self, shard: ShardTarget) -> ShardWriter:
        """Return a writer for one shard."""

    def encoding(self) -> dict[str, Any]:
        """Return what a reader must know beyond the format's name. The manifest records it."""
        return {}

    def record_sizes(self, lengths: Ints, labels: Ints | None) -> Ints:
        """Return what images of these lengths take in a shard; ``max_bytes`` goes by this."""
        return np.add(lengths, self.record_overhead, dtype=np.int64)

    def sidecars(self, dataset: WrittenShards) -> Iterable[tuple[str, Iterable[Piece]]]:
        """Yield the name and content of each file that the format needs beside the shards."""
        return ()


@dataclass
class OutputFile:
    """A file of a dataset, which is hashed as it is written.

    It is open only during a call, so a writer that is abandoned leaves nothing to close.
    """

    folder: Path
    name: str
    size: int = 0
    _hasher: Hasher = field(default_factory=Hasher)

    def __post_init__(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def write(self, pieces: Iterable[Piece]) -> "OutputFile":
        """Append bytes, in place of whatever an earlier attempt left from here on."""
        with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            start = file.seek(self.size)
            for piece in pieces:
                self._hasher.update(piece)
                self.size += file.write(piece)
            file.truncate()
            if self.size - start >= _WRITTEN_BACK_BYTES and hasattr(os, "posix_fadvise"):
                # Starts the disk on these bytes now, and not only at the final sync.
                os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        return self

    def correct_header(self, header: bytes) -> None:
        """Overwrite a header of this length that counted records which then did not come."""
        with self.path.open("r+b") as file:
            if file.read(len(header)) != header:
                # Hashed first: a kill while the file is read again must not undo a checkpoint.
                self._hash_again(header)
                file.seek(0)
                file.write(header)

    def resume(self, size: int) -> "OutputFile":
        """Keep the first ``size`` bytes of what is on disk, such as a file that a library wrote."""
        self.size = size
        self._hash_again(b"")
        return self

    def entry(
        self, file_format: str, part: Part | None = None, records: int | None = None
    ) -> FileEntry:
        """Return the manifest's entry. Only a shard has ``records``."""
        split, client = (part.split, part.client) if part else (None, None)
        digest = self._hasher.hexdigest()
        return FileEntry(self.name, self.size, digest, file_format, split, client, records)

    def _hash_again(self, header: bytes) -> None:
        self._hasher = Hasher(header)
        for chunk in chunks_of(self.path, len(header), self.size - len(header)):
            self._hasher.update(chunk)
