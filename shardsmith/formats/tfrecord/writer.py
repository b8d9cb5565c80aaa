"""TFRecord shards of tf.train.Example, each with the index that DALI reads."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import (
    IMAGE_KEY,
    LABEL_KEY,
    example_pieces,
    labelled_image_pieces,
    labelled_image_sizes,
)
from shardsmith.sidecars.manifest import FileEntry

# Images hardly compress further at the slower levels.
_GZIP_LEVEL = 1
# No name, time or operating system, unlike the header that zlib writes.
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


@dataclass(frozen=True, kw_only=True)
class TFRecordSink(Sink):
    """Takes an encoded image, or a mapping of features. The plan's label is added to either."""

    format: ClassVar[str] = "tfrecord"
    takes_views: ClassVar[bool] = True
    record_overhead: ClassVar[int] = 80

    name: str = "{stem}-{number:05d}-of-{count:05d}.tfrecord"
    index_name: str | None = "{name}.idx"
    compression: Literal["none", "gzip"] = "none"
    # What the records hold: "classification", "segmentation", or any "features".
    content: str = "classification"
    # The side of every image, where records hold raw pixels of one size.
    size: int | None = None
    fixed_bytes: int | None = None

    @property
    def record_bytes(self) -> int | None:
        return self.fixed_bytes

    @property
    def rewrites_records(self) -> bool:
        return self.compression == "gzip"

    def encoding(self) -> dict[str, Any]:
        return {"compression": self.compression, "content": self.content, "size": self.size}

    def encoded_sizes(self, lengths: Ints, labels: Ints) -> Ints:
        sizes: Ints = labelled_image_sizes(lengths, labels) + tfrecord.OVERHEAD_BYTES
        return sizes

    def encode(self, batch: Batch) -> tuple[list[Piece], Ints]:
        labels = [None] * len(batch.rows) if batch.labels is None else batch.labels.tolist()
        records = list(map(tfrecord.frame_pieces, map(_example, batch.values, labels)))
        sizes = np.array([sum(map(len, record)) for record in records], np.int64)
        return [piece for record in records for piece in record], sizes

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        name = self.name.format(stem=shard.part.stem, number=shard.number, count=shard.count)
        if self.compression == "gzip":
            return [output.write(name, _gzipped(shard), self.format, shard.part, len(shard.sizes))]
        files = [output.write_shard(name, shard, self.format)]
        if self.index_name:
            index, lines = self.index_name.format(name=name), tfrecord.index_lines(shard.sizes)
            files.append(output.write(index, lines, "tfrecord-index", shard.part))
        return files


def _example(value: Any, label: int | None) -> list[bytes | memoryview]:
    if isinstance(value, bytes | memoryview) and label is not None:
        return labelled_image_pieces(value, label)
    features = dict(value) if isinstance(value, Mapping) else {IMAGE_KEY: value}
    return example_pieces(features if label is None else {**features, LABEL_KEY: label})


def _gzipped(shard: Shard) -> Iterator[bytes]:
    deflater, crc = zlib.compressobj(_GZIP_LEVEL, wbits=-zlib.MAX_WBITS), 0
    yield _GZIP_HEADER
    # Batches, unlike chunks, are cut alike however the records were divided among workers.
    for _, _, records in shard.batches():
        crc = zlib.crc32(records, crc)
        yield deflater.compress(records)
    size = int(shard.sizes.sum()) % 2**32
    yield deflater.flush() + crc.to_bytes(4, "little") + size.to_bytes(4, "little")
