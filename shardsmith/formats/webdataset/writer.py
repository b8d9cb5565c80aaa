"""WebDataset: tar shards of KEY.jpg with KEY.cls or KEY.mask.png. KEY is the source's row."""

from dataclasses import dataclass
from typing import Any, ClassVar

from shardsmith.core.arrays import Ints
from shardsmith.core.plan import Part
from shardsmith.formats.webdataset import tar
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    Piece,
    RecordBatch,
    ShardTarget,
    ShardWriter,
)
from shardsmith.images.sniff import image_type
from shardsmith.sidecars.manifest import FileEntry

MASK_FIELD = "mask.png"


@dataclass(frozen=True, kw_only=True)
class WebDatasetOutput(Output):
    """Takes encoded images of a known type, or mappings of such an "image" and a "mask"."""

    format: ClassVar[str] = "webdataset"
    is_streamed: ClassVar[bool] = True
    takes: ClassVar[frozenset[str]] = Output.takes | {"max_per_file", "max_bytes"}
    # Two headers, and the label's block.
    record_overhead: ClassVar[int] = 3 * tar.BLOCK_BYTES
    shard_overhead: ClassVar[int] = len(tar.END)

    content: str = "classification"

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        given = request.settings
        return cls(
            max_records=given.max_per_file, max_bytes=given.max_bytes, content=request.content
        )

    def encoding(self) -> dict[str, Any]:
        return {} if self.content == "classification" else {"content": self.content}

    def name(self, part: Part, number: int, count: int) -> str:
        return f"{part.stem}-{number:06d}.tar"

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _TarWriter(shard)

    def record_sizes(self, lengths: Ints, labels: Ints | None) -> Ints:
        return super().record_sizes(lengths + -lengths % tar.BLOCK_BYTES, labels)


class _TarWriter(ShardWriter):
    def __init__(self, shard: ShardTarget) -> None:
        self._part, self._count = shard.part, 0
        self._file = OutputFile(shard.folder, shard.name)

    def write(self, batch: RecordBatch) -> None:
        labels = [None] * len(batch) if batch.labels is None else batch.labels.tolist()
        pieces: list[Piece] = []
        for value, row, label in zip(batch.values, batch.rows.tolist(), labels, strict=True):
            if label is None:
                image, field, target = value["image"], MASK_FIELD, value["mask"]
            else:
                image, field, target = value, "cls", b"%d" % label
            pieces += tar.member(f"{row:08d}.{image_type(image)}", image)
            pieces += tar.member(f"{row:08d}.{field}", target)
        self._file.write([b"".join(pieces)])
        self._count += len(batch)

    def close(self) -> list[FileEntry]:
        self._file.write([tar.END])
        return [self._file.entry(WebDatasetOutput.format, self._part, self._count)]
