"""An ImageFolder tree: STEM/CLASS/ROW.jpg, where ROW is the record's row in the source."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shardsmith.core.plan import Part
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
    WrittenShards,
)
from shardsmith.images.sniff import image_type
from shardsmith.sidecars.manifest import FileEntry

_NAME_LETTERS = 48


@dataclass(frozen=True, kw_only=True)
class FolderOutput(Output):
    """Takes encoded images of a known type. ``classes`` are the folder names, by label."""

    format: ClassVar[str] = "folder"
    takes: ClassVar[frozenset[str]] = frozenset({"size"})
    counts_from_zero: ClassVar[bool] = True
    is_loose: ClassVar[bool] = True

    classes: tuple[str, ...]
    # No file holds several records: this is how many share a worker and a checkpoint.
    max_records: int | None = 1000

    @classmethod
    def for_split(cls, request: OutputRequest) -> Output:
        names = [
            each.source if isinstance(each.source, str) else each.name or str(each.source)
            for each in request.classes
        ]
        return cls(classes=class_folders(names))

    @property
    def sorts_by_label(self) -> bool:
        return True

    def name(self, part: Part, number: int, count: int) -> str:
        return part.stem

    def open(self, shard: ShardTarget) -> ShardWriter:
        return _FolderWriter(shard, self.classes)

    def sidecars(self, dataset: WrittenShards) -> Iterator[tuple[str, list[bytes]]]:
        """Mark each class that a part lacks: torchvision numbers the folders that it finds."""
        plan = dataset.plan
        assert plan.labels is not None
        for number, part in enumerate(plan.parts):
            for label in np.setdiff1d(np.arange(len(self.classes)), plan.labels[plan.span(number)]):
                yield f"{part.stem}/{self.classes[label]}/.keep", []
        if self.standalone:
            yield from self._tables(dataset.manifest.shards)

    def _tables(self, images: Sequence[FileEntry]) -> Iterator[tuple[str, list[bytes]]]:
        """Give each tree its labels: Hugging Face's loader numbers only the classes that it has."""
        label_of = {name: label for label, name in enumerate(self.classes)}
        paths = (file.path.rsplit("/", 2) for file in images)
        for stem, own in itertools.groupby(paths, lambda path: path[0]):
            lines = (f"{folder}/{name},{label_of[folder]}\n" for _, folder, name in own)
            yield f"{stem}/metadata.csv", [b"file_name,label\n", "".join(lines).encode()]


class _FolderWriter(ShardWriter):
    def __init__(self, shard: ShardTarget, classes: Sequence[str]) -> None:
        self._shard, self._classes = shard, classes
        self._files: list[FileEntry] = []

    def write(self, batch: RecordBatch) -> None:
        assert batch.labels is not None
        for image, label, row in zip(batch.values, batch.labels, batch.rows, strict=True):
            name = f"{self._shard.name}/{self._classes[label]}/{row:08d}.{image_type(image)}"
            file = OutputFile(self._shard.folder, name).write([image])
            self._files.append(file.entry(FolderOutput.format, self._shard.part, 1))

    def close(self) -> list[FileEntry]:
        return self._files


def class_folders(names: Sequence[str]) -> tuple[str, ...]:
    """Safe folder names whose text order is label order: the classes' own, if they are such."""
    safe = [re.sub(r"[^\w\- ]", "_", name)[:_NAME_LETTERS].strip() for name in names]
    is_distinct = len({name.casefold() for name in safe}) == len(safe)
    if safe == list(names) == sorted(safe) and is_distinct and all(n[:1].isalnum() for n in safe):
        return tuple(safe)
    width = len(str(len(safe) - 1))
    return tuple(f"{label:0{width}d}_{name}" for label, name in enumerate(safe))
