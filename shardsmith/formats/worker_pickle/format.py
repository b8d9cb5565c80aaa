"""Worker pickles, read in place: without MXNet, and without running them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.index import RawPixels
from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.worker_pickle import codec
from shardsmith.images.cifar import restore
from shardsmith.storage.files import (
    read_bytes,
    size_of,
)
from shardsmith.storage.walk import Contents

_NAME = re.compile(r"(train|val|test)_data(?:_(\d{1,9}))?\.pkl", re.ASCII)


class WorkerPickleFormat(Format):
    name, noun, dtype = "pickle", "worker pickles", "<f4"

    def is_shard(self, path: Path) -> bool:
        return _NAME.fullmatch(path.name) is not None

    def detect_file(self, path: Path) -> bool:
        """Also under another name, since a worker's whole share is this one file."""
        return path.suffix == ".pkl"

    def shard_at(
        self, root: Path, name: str, split: str | None = None, client: int | None = None
    ) -> Shard:
        """The name decides, not the folder: test_data.pkl lies in val/."""
        if named := _NAME.fullmatch(name.rpartition("/")[2]):
            return Shard(name, named[1], int(named[2]) if named[2] else None)
        return super().shard_at(root, name, split, client)

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        """Without its manifest, a folder of them is no source: the folders misname the splits."""
        return False

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Reads no pixels: the opcodes before them say how many there are."""
        if (parsed := codec.parse_head(file.head())) is None:
            raise DataError("is not a worker pickle that shardsmith wrote. Rebuild it.")
        count, array_type = parsed
        first, size = len(codec.head(*parsed)), size_of(file.path)
        end = first + count * codec.IMAGE_BYTES
        due = end + len(codec.tail(np.zeros(count, np.int32), array_type))
        if size != due:
            raise DataError(f"has {size:,} bytes, but its header calls for {due:,}. Rebuild it.")
        tail = read_bytes(file.path, end)
        labels = np.frombuffer(tail, "<i4", count, codec.labels_offset(*parsed))
        if tail != codec.tail(labels, array_type):
            message = "is damaged after its images, and would not load. Rebuild it."
            yield Fault(message, effect="error")
        yield Batch.regular(labels, first, codec.IMAGE_BYTES, pixels=RawPixels(*codec.IMAGE_SHAPE))

    def extractor(self, options: ScanOptions, whole: bool) -> Callable[[bytes], Any] | None:
        return None if whole else restore

    def stored(self, value: Any, label: int | None) -> bytes:
        return bytes(value.astype(self.dtype).tobytes())

    def record_fault(self, record: bytes) -> str | None:
        is_finite = np.isfinite(np.frombuffer(record, self.dtype)).all()
        return None if is_finite else "holds NaN or infinity. Rebuild it."
