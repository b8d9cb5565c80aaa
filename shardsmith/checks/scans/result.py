"""What a scan is asked for, and what it gives."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardsmith.checks.dataset import Shard
from shardsmith.checks.ledger import Ledger
from shardsmith.core.arrays import Ints, views_of
from shardsmith.core.errors import DataError
from shardsmith.formats.recordio.layout import Layout
from shardsmith.sidecars.partition import PartitionFile

Digests = NDArray[np.uint64]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The same for every shard of a dataset. ``size`` is the side that its images must have."""

    root: Path
    is_ours: bool = False
    wants_contents: bool = False
    wants_proofs: bool = False
    deep: bool = False
    threads: int = 1  # that the scan of one shard may use
    size: int | None = None
    layout: Layout | None = None
    content: str | None = None
    image_key: str | None = None
    label_key: str | None = None


@dataclass
class Scan:
    """The arrays have an entry for each of the ``count`` records that could be read."""

    ledger: Ledger = field(default_factory=Ledger)
    # The size and XXH3-128 of each file that was read to its end.
    files: dict[str, tuple[int, str]] = field(default_factory=dict)
    # False if records may have been lost, so that counts would only repeat the finding.
    is_whole: bool = False
    count: int = 0
    labels: Ints | None = None
    # XXH3-64 of each image, and of all that a record stores if that is more.
    contents: Digests | None = None
    proofs: Digests | None = None
    # RecordIO: the keys and, for decoding later, the offsets and sizes.
    keys: Ints | None = None
    extents: tuple[Ints, Ints] | None = None
    mask_values: set[int] = field(default_factory=set)
    # What a manifest would say of the format, such as the RecordIO layout.
    encoding: dict[str, str | None] = field(default_factory=dict)
    # Of the scan of partition.json, which takes as long to parse as a shard to read.
    partition: PartitionFile | None = None

    def place(self, shard: Shard, row: int) -> tuple[str, str | None]:
        """The file and the position by which people find a record."""
        if shard.members:
            return shard.members[row], None
        return shard.name, f"record {row if self.keys is None else self.keys[row]}"

    def label_place(self, shard: Shard, row: int) -> tuple[str, str | None]:
        """The same for its label, which an array keeps in a file of its own."""
        file, position = self.place(shard, row)
        return shard.companion or file if shard.format == "array" else file, position


def digests_of(view: memoryview, starts: Ints, ends: Ints) -> Digests:
    return np.fromiter(map(xxh3_64_intdigest, views_of(view, starts, ends)), np.uint64)


def decoding_fault(image: bytes, size: int | None) -> str | None:
    from shardsmith.images.decode import decode_grey_or_rgb  # a plain run needs no Pillow

    try:
        width, height = decode_grey_or_rgb(image, exif="ignore", draft=None).source_size
    except DataError as fault:
        return str(fault)
    if size is not None and (width, height) != (size, size):
        return f"is {width} x {height}, but the manifest says {size} x {size}. Rebuild it."
    return None
