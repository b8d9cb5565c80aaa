"""Arrays that load by memory-mapping: STEM_images.npy, with STEM_labels.npy beside it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, located
from shardsmith.core.index import RawPixels
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.array import npy
from shardsmith.formats.array.writer import ArrayOutput
from shardsmith.formats.base import Format
from shardsmith.formats.scan import Batch, Fault, ScanOptions, ShardFile
from shardsmith.storage.files import (
    read_bytes,
    read_head,
    size_of,
)

_IMAGES, _LABELS = "_images.npy", "_labels.npy"


class ArrayFormat(Format):
    name, noun, companion = "array", "arrays", "labels"
    output = ArrayOutput
    states_counts = True

    def is_shard(self, path: Path) -> bool:
        return path.name.endswith(_IMAGES)

    def companion_names(self, name: str) -> list[str]:
        return [name.removesuffix(_IMAGES) + _LABELS]

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Reads no pixels: the header says where they are."""
        header = _header(file.path)
        size = math.prod(header.shape[1:])
        if header.dtype != self.dtype or len(header.shape) != 4 or not 0 < size <= MAX_RECORD_BYTES:
            raise DataError(
                f"has {header.dtype} of the shape {header.shape}, not uint8 N x 3 x H x W."
            )
        if options.is_ours and not file.head().startswith(npy.header(header.dtype, header.shape)):
            yield Fault("has a damaged header. Rebuild it.", effect="error")
        companion = str(file.shard.companion)
        try:
            labels = _labels(file.root / companion, header.shape[0], file.shard.name)
        except DataError as error:
            yield Fault.of(error, file.root / companion, "shard", "counts", companion)
        else:
            yield Batch.regular(labels, header.offset, size, pixels=RawPixels(*header.shape[1:]))

    def stored(self, value: Any, label: int | None) -> bytes:
        return bytes(value.transpose(2, 0, 1).tobytes())


def _header(path: Path) -> npy.Header:
    """The header of a .npy file that is as long as it says."""
    head = read_head(path)
    with located(path):
        header = npy.parse_header(head)
        if (size := size_of(path)) != header.file_bytes:
            raise DataError(
                f"has {size:,} bytes, but its header calls for {header.file_bytes:,}. Rebuild it."
            )
    return header


def _labels(path: Path, count: int, images: str) -> Ints:
    header = _header(path)
    if (header.dtype, header.shape) != ("<i8", (count,)):
        raise DataError(
            f"{path}: has {header.dtype} of the shape {header.shape}, but {images} holds "
            f"{count:,} images. Restore both, or rebuild the dataset."
        )
    return np.frombuffer(read_bytes(path, header.offset), "<i8")
