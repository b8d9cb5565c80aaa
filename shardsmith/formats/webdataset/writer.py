"""WebDataset: tar shards of KEY.jpg and KEY.cls, where KEY is the record's row in the source."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.formats.webdataset import tar
from shardsmith.images.sniff import image_type
from shardsmith.sidecars.manifest import FileEntry


@dataclass(frozen=True, kw_only=True)
class WebDatasetSink(Sink):
    """Takes encoded images of a known type."""

    format: ClassVar[str] = "webdataset"
    takes_views: ClassVar[bool] = True
    record_overhead: ClassVar[int] = 4 * tar.BLOCK_BYTES
    tail: ClassVar[bytes] = tar.END

    def encoded_sizes(self, lengths: Ints, labels: Ints) -> Ints:
        sizes: Ints = lengths + -lengths % tar.BLOCK_BYTES + 3 * tar.BLOCK_BYTES
        return sizes

    def encode(self, batch: Batch) -> tuple[list[Piece], Ints]:
        assert batch.labels is not None
        pieces: list[Piece] = []
        sizes = []
        for image, row, label in zip(
            batch.values, batch.rows.tolist(), batch.labels.tolist(), strict=True
        ):
            sample = tar.member(f"{row:08d}.{image_type(image)}", image)
            sample += tar.member(f"{row:08d}.cls", b"%d" % label)
            sizes.append(sum(map(len, sample)))
            pieces += sample
        return pieces, np.array(sizes)

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        name = f"{shard.part.stem}-{shard.number:06d}.tar"
        return [output.write_shard(name, shard, self.format, tail=self.tail)]
