"""What a format's scan is given (a shard, and options), and what it yields (batches and faults)."""

import contextlib
import functools
import io
import re
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import Hasher, file_digest
from shardsmith.core.index import ClassName, RawPixels
from shardsmith.formats.params import ReadParams
from shardsmith.storage.files import read_head
from shardsmith.storage.streams import Compression, open_stream, read_ahead

# A split, and the client that has it, if one does.
Owner = tuple[str, int | None]

# The contents whose records are one image each: with a label, and without.
IMAGE_CONTENTS = ("classification", "images")
# The column of a batch whose labels are words. They are numbered once all shards are scanned.
LABEL_WORDS = "label"


def owner_text(owner: Owner) -> str:
    split, client = owner
    return split if client is None else f"{split} of client {client}"


@dataclass(frozen=True)
class Shard:
    """A file of records, named relative to its dataset. ``companion`` is its index or its labels.

    Where each record is a file, a shard is a run of them: ``members``, with their ``labels``.
    """

    name: str
    split: str = "train"
    client: int | None = None
    companion: str | None = None
    records: int | None = None  # as a manifest, or another list of the shards, has it
    members: Sequence[str] = ()
    labels: Sequence[int] = ()

    @property
    def owner(self) -> Owner:
        return self.split, self.client

    @property
    def names(self) -> Sequence[str]:
        """The names of all the shard's files."""
        return self.members or [self.name, *filter(None, [self.companion])]


class ShardFile(contextlib.ExitStack):
    """A shard while it is scanned. What is read through it is hashed on the way."""

    def __init__(self, root: Path, shard: Shard) -> None:
        super().__init__()
        self.root, self.shard, self.path = root, shard, root / shard.name
        self._digest: Callable[[], str] = functools.partial(file_digest, self.path)

    def head(self) -> bytes:
        """The first bytes. Raises for a file that only stands in for data, as an LFS pointer."""
        return read_head(self.path)

    def open(self, compression: Compression = "none") -> io.BufferedReader:
        """The content, front to back. A scan that must seek opens `path` instead."""
        stream = self.enter_context(open_stream(self.path, compression))
        self._digest = stream.xxh3_128
        return stream.reader

    def blocks(self, size: int, overlap: int) -> Iterator[tuple[int, memoryview]]:
        """The content as `read_ahead` gives it, for a scan that works on arrays."""
        hasher, blocks = Hasher(), read_ahead(self.path, size, overlap)
        self.callback(blocks.close)
        for length, view in blocks:
            hasher.update(view[:length])
            yield length, view
        self._digest = hasher.hexdigest

    def digest(self) -> str:
        """The file's XXH3-128. Reads what the scan has not."""
        return self._digest()


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """How to scan the shards of one dataset. It is the same for all of them."""

    params: ReadParams = field(default_factory=ReadParams)
    # What is known of the shards beforehand, under the keys of a manifest's ``encoding``.
    encoding: Mapping[str, Any] = field(default_factory=dict)
    # Whether shardsmith wrote them, so that even bytes which no reader uses must be right.
    is_ours: bool = False
    # Whether to look for faults that do not hinder reading, such as a count that disagrees.
    validates: bool = False

    @property
    def content(self) -> str | None:
        """What records hold: "classification", "images", "segmentation", "features" or "bytes".

        None leaves it to the scan to find out.
        """
        return self.encoding.get("content") or ("classification" if self.params.label_key else None)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The index of some records of one shard: each array has an entry for each record."""

    position: Ints  # what people call the record: its key, or its number from 0
    offset: (
        Ints  # where `Format.store` finds it: by default a byte offset, but a row number will do
    )
    size: Ints  # in bytes; a guess, if the format has its own store
    label: Ints | None = None
    columns: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)  # metadata, as text
    classes: Mapping[int, ClassName] = field(default_factory=dict)
    # The shape, where records are bare planes and not image files.
    pixels: RawPixels | None = None
    # What a manifest's ``encoding`` would say, such as the "compression" or the "content".
    encoding: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.position)

    @classmethod
    def of_rows(cls, rows: "array[int] | Ints", is_labelled: bool = True, **more: Any) -> "Batch":
        """A batch from the position, offset, size and label of one record after another."""
        position, offset, size, label = np.array(rows, np.int64).reshape(-1, 4).T
        return cls(
            position=position.astype(np.uint32),
            offset=offset.copy(),
            size=size.astype(np.uint32),
            label=label.copy() if is_labelled else None,
            **more,
        )

    @classmethod
    def regular(cls, labels: Ints, first: int, size: int, **more: Any) -> "Batch":
        """A batch of records of one size, back to back from the offset ``first``."""
        numbers = np.arange(len(labels))
        sizes = np.full(len(labels), size)
        return cls(
            position=numbers, offset=first + size * numbers, size=sizes, label=labels, **more
        )


# record: it is left out, and a build may skip it. shard: the shard cannot be used.
# error, warning: nothing is lost, and only `validate` speaks of it.
Effect = Literal["record", "shard", "error", "warning"]


@dataclass(frozen=True)
class Fault:
    """Something wrong with a shard. ``message`` is a predicate with a fix: "is cut short. Copy…".

    ``check`` is the check of `validate` that reports it. ``file`` is set if it is not the shard.
    """

    message: str
    position: str | None = None
    effect: Effect = "record"
    check: str = "framing"
    file: str | None = None

    @classmethod
    def of(
        cls,
        error: DataError | OSError,
        path: Path,
        effect: Effect = "shard",
        check: str = "framing",
        file: str | None = None,
    ) -> "Fault":
        """The fault for an error in reading ``path``, whether or not the error names that path."""
        if isinstance(error, OSError):
            message = f"cannot be read ({error.strerror}). Mend or restore it."
            return cls(message, None, effect, check, file)
        named = re.match(rf"{re.escape(str(path))}(?:, ([^:]*))?: (.*)", str(error), re.DOTALL)
        message, position = (named[2], named[1]) if named else (str(error), None)
        return cls(message, position, effect, check, file)

    def place(self, shard: str) -> str:
        """The file, and the position if there is one."""
        return ", ".join(filter(None, (self.file or shard, self.position)))
