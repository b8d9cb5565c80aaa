"""TFRecord shards of tf.train.Example, each with the index that DALI reads."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.plan import Part
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import (
    IMAGE_KEY,
    LABEL_KEY,
    example_pieces,
    labelled_image_pieces,
    labelled_image_sizes,
)
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
)
from shardsmith.sidecars.manifest import FileEntry

# Images hardly compress further at the slower levels.
_GZIP_LEVEL = 1
# No name, time or operating system, unlike the header that zlib writes.
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
# zlib's output depends on how its input is cut, so it is fed whole records up to this size.
_GZIP_INPUT_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class TFRecordOutput(Output):
    """Takes an encoded image, or a mapping of features. The plan's label is added to either."""

    format: ClassVar[str] = "tfrecord"
    is_streamed: ClassVar[bool] = True
    takes: ClassVar[frozenset[str]] = Output.takes | {"max_per_file", "max_bytes"}

    shard_name: str = "{stem}-{number:05d}-of-{count:05d}.tfrecord"
    index_name: str | None = "{name}.idx"
    compression: Literal["none", "gzip"] = "none"
    # What the records hold: "classification", "segmentation", or any "features".
    content: str = "classification"
    # The side of every image, where records hold raw pixels of one size.
    size: int | None = None

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        given = request.settings
        return cls(max_records=given.max_per_file, max_bytes=given.max_bytes, size=given.size)

    def name(self, part: Part, number: int, count: int) -> str:
        return self.shard_name.format(stem=part.stem, number=number, count=count)

    def open(self, shard: ShardTarget) -> ShardWriter:
        if self.compression == "gzip":
            return _GzipWriter(shard)
        return _PlainWriter(shard, self.index_name and self.index_name.format(name=shard.name))

    def encoding(self) -> dict[str, Any]:
        return {"compression": self.compression, "content": self.content, "size": self.size}

    def record_sizes(self, lengths: Ints, labels: Ints | None) -> Ints:
        examples = lengths if labels is None else labelled_image_sizes(lengths, labels)
        return np.add(examples, tfrecord.OVERHEAD_BYTES, dtype=np.int64)


class _PlainWriter(ShardWriter):
    def __init__(self, shard: ShardTarget, index_name: str | None) -> None:
        self._part, self._index_name = shard.part, index_name
        self._file = OutputFile(shard.folder, shard.name)
        self._sizes: list[Ints] = []

    def write(self, batch: RecordBatch) -> None:
        records = list(_framed(batch))
        self._file.write(piece for record in records for piece in record)
        self._sizes.append(np.array([sum(map(len, record)) for record in records], np.int64))

    def close(self) -> list[FileEntry]:
        sizes = np.concatenate(self._sizes)
        files = [self._file.entry(TFRecordOutput.format, self._part, len(sizes))]
        if self._index_name:
            index = OutputFile(self._file.folder, self._index_name)
            index.write(tfrecord.index_lines(sizes))
            files.append(index.entry("tfrecord-index", self._part))
        return files


class _GzipWriter(ShardWriter):
    """A compressed shard has no index, since no reader can seek in it."""

    def __init__(self, shard: ShardTarget) -> None:
        self._part = shard.part
        self._file = OutputFile(shard.folder, shard.name).write([_GZIP_HEADER])
        self._deflater = zlib.compressobj(_GZIP_LEVEL, wbits=-zlib.MAX_WBITS)
        self._pending = bytearray()
        self._count = self._size = self._crc = 0

    def write(self, batch: RecordBatch) -> None:
        for record in map(b"".join, _framed(batch)):
            if len(self._pending) + len(record) > _GZIP_INPUT_BYTES:
                self._compress()
            self._pending += record
        self._count += len(batch)

    def close(self) -> list[FileEntry]:
        self._compress()
        trailer = (self._crc.to_bytes(4, "little"), (self._size % 2**32).to_bytes(4, "little"))
        self._file.write([self._deflater.flush(), *trailer])
        return [self._file.entry(TFRecordOutput.format, self._part, self._count)]

    def _compress(self) -> None:
        self._crc = zlib.crc32(self._pending, self._crc)
        self._size += len(self._pending)
        self._file.write([self._deflater.compress(self._pending)])
        self._pending = bytearray()


def _framed(batch: RecordBatch) -> Iterator[list[bytes | memoryview]]:
    """Yield each record in pieces, so that its image is not copied."""
    labels = [None] * len(batch) if batch.labels is None else batch.labels.tolist()
    return map(tfrecord.frame_pieces, map(_example, batch.values, labels))


def _example(value: Any, label: int | None) -> list[bytes | memoryview]:
    if isinstance(value, bytes | memoryview) and label is not None:
        return labelled_image_pieces(value, label)
    features = dict(value) if isinstance(value, Mapping) else {IMAGE_KEY: value}
    return example_pieces(features if label is None else {**features, LABEL_KEY: label})
