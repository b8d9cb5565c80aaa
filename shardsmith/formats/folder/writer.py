"""An ImageFolder tree: STEM/CLASS/ROW.jpg, where ROW is the record's row in the source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.engine.plan import Plan
from shardsmith.engine.shard import Output, Piece, Shard
from shardsmith.engine.sink import Batch, Sink
from shardsmith.images.sniff import image_type
from shardsmith.sidecars.manifest import FileEntry

_NAME_LETTERS = 48


@dataclass(frozen=True, kw_only=True)
class FolderSink(Sink):
    """Takes encoded images of a known type. ``classes`` are the folder names, by label."""

    format: ClassVar[str] = "folder"
    is_loose: ClassVar[bool] = True

    classes: tuple[str, ...]
    # No file holds several records: this only lets workers share the writing of a large part.
    max_records: int | None = 1000

    @property
    def rewrites_records(self) -> bool:
        return True

    def encode(self, batch: Batch) -> tuple[Sequence[Piece], Ints]:
        return batch.values, np.array([len(image) for image in batch.values])

    def finish(self, shard: Shard, output: Output) -> list[FileEntry]:
        assert shard.labels is not None
        files = []
        for first, bounds, records in shard.batches():
            for n in range(len(bounds) - 1):
                image = bytes(records[bounds[n] : bounds[n + 1]])
                folder = f"{shard.part.stem}/{self.classes[shard.labels[first + n]]}"
                name = f"{folder}/{shard.rows[first + n]:08d}.{image_type(image)}"
                files.append(output.write(name, [image], self.format, shard.part, 1))
        return files

    def markers(self, plan: Plan) -> Iterator[str]:
        """A file for each class that a part lacks: torchvision numbers the folders it finds."""
        assert plan.labels is not None
        everything = np.arange(len(self.classes))
        return (
            f"{part.stem}/{self.classes[label]}/.keep"
            for number, part in enumerate(plan.parts)
            for label in np.setdiff1d(everything, plan.labels[plan.span(number)])
        )


def class_folders(names: Sequence[str]) -> tuple[str, ...]:
    """Safe folder names whose text order is label order: the classes' own, if they are such."""
    safe = [re.sub(r"[^\w\- ]", "_", name)[:_NAME_LETTERS].strip() for name in names]
    is_distinct = len({name.casefold() for name in safe}) == len(safe)
    if safe == list(names) == sorted(safe) and is_distinct and all(n[:1].isalnum() for n in safe):
        return tuple(safe)
    width = len(str(len(safe) - 1))
    return tuple(f"{label:0{width}d}_{name}" for label, name in enumerate(safe))
