"""Folders of classes, in which each image is a file of its own.

They are written as STEM/CLASS/ROW.jpg, where ROW is the record's row in the source.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.index import Skipped, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.plan import Part
from shardsmith.core.progress import without_warnings
from shardsmith.formats.base import Format, Place, ShardSet, ShardSource
from shardsmith.formats.folder.source import open_folder
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import Batch, Fault, Owner, ScanOptions, Shard, ShardFile
from shardsmith.formats.shards import ShardIndex
from shardsmith.formats.writer import (
    Output,
    OutputFile,
    OutputRequest,
    RecordBatch,
    ShardTarget,
    ShardWriter,
    WrittenShards,
)
from shardsmith.images.sniff import image_type, is_image_name
from shardsmith.sidecars.manifest import ClassEntry, FileEntry, Manifest
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import contents, list_files, walk

_NAME_LETTERS = 48

_IMAGES_IN_A_SHARD = 256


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
        for image, label, key in zip(batch.values, batch.labels, batch.keys, strict=True):
            name = f"{self._shard.name}/{self._classes[label]}/{key:08d}.{image_type(image)}"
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


class FolderFormat(Format):
    """Folders of classes. A shard is a run of images, so that workers can share one tree."""

    name, noun, is_framed = "folder", "folders of classes", False
    takes_subfolders = True
    output = FolderOutput

    def detect_last(self, folder: Path) -> bool:
        found = contents(folder)
        return bool(found.folders) or any(map(is_image_name, found.files))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_folder(path, params)

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        members, lost = list(file.shard.members), list[Skipped]()
        listing = list_files(file.root, members, lost)
        yield from _faults(lost)
        places = np.flatnonzero(np.isin(members, listing.names))
        labels = np.array(file.shard.labels, np.int32)[places]
        yield Batch(position=places, offset=places, size=listing.sizes, label=labels)

    def inputs(self, shard: Shard) -> Sequence[str]:
        """No files: the store watches and hashes each image that is read."""
        return ()

    def store(
        self, root: Path, indexes: Sequence[ShardIndex], options: ScanOptions, whole: bool
    ) -> Store:
        names = [each.shard.members[n] for each in indexes for n in each.records.position.tolist()]
        listing = list_files(root, names, [])
        for lost in listing.rejected:
            raise DataError(f"{root / lost.item}: {lost.reason}")
        return LooseFiles(listing)

    def keys(self, dataset: ShardSource) -> list[int]:
        return [int(Path(dataset.name(row)).stem) for row in range(len(dataset))]

    def listed_shards(self, manifest: Manifest) -> list[Shard]:
        """The manifest lists a file, if only a marker, in every class folder."""
        paths = (file.path.split("/") for file in manifest.files if file.format != "csv")
        folders = sorted({parts[-2] for parts in paths if len(parts) > 2})
        label_of, shards = {name: label for label, name in enumerate(folders)}, []
        for owner, files in itertools.groupby(
            manifest.shards, lambda file: (file.split or "train", file.client)
        ):
            names = [file.path for file in files]
            labels = [label_of.get(n.rpartition("/")[0].rpartition("/")[2], -1) for n in names]
            shards += _runs(owner, names, labels)
        return shards

    def find(self, root: Path, places: Sequence[Place], params: ReadParams) -> ShardSet | None:
        trees = [
            place
            for place in places
            if place.split
            and any(_holds_images(root / place.prefix / n, 1) for n in place.contents.folders)
        ]
        if not any(place.split == "train" for place in trees):
            return None
        if any(place.client is not None for place in trees):
            return self._client_trees(root, trees)
        return self._tree(root, params)

    def _tree(self, root: Path, params: ReadParams) -> ShardSet:
        """The folders of classes at ``root`` as one dataset, read as a build would read them."""
        try:
            with without_warnings():  # they are about building; what is unsound becomes a fault
                source = self.open(root, params, Pool())
        except DataError as error:
            fault = Fault.of(error, root, "shard", "labels")
            return ShardSet(root, self, faults=[fault], is_refused=True)
        assert isinstance(source.store, LooseFiles)
        listing, shards = source.store.listing, []
        for split, rows in source.splits.items():
            names, labels = listing.names[rows.start : rows.stop], source.labels_of(split)
            shards += _runs((split, None), names, labels.tolist())
        classes = [ClassEntry(label, c.source, c.name) for label, c in source.classes.items()]
        path = root / listing.root.relative_to(root.absolute())
        return ShardSet(path, self, shards, faults=_faults(source.rejected), classes=classes)

    def _client_trees(self, root: Path, trees: Sequence[Place]) -> ShardSet:
        folders = sorted({name for place in trees for name in place.contents.folders})
        label_of, shards, faults = {name: n for n, name in enumerate(folders)}, [], []
        for prefix, inside, split, client in trees:
            listing = walk(root, is_image_name, [prefix + name for name in inside.folders])
            labels = [label_of[name[len(prefix) :].partition("/")[0]] for name in listing.names]
            shards += _runs((str(split), client), listing.names, labels)
            faults += _faults(listing.rejected)
        classes = [ClassEntry(label, name, name) for name, label in label_of.items()]
        return ShardSet(root, self, shards, faults=faults, classes=classes)


def _runs(owner: Owner, names: Sequence[str], labels: Sequence[int]) -> list[Shard]:
    runs = (slice(n, n + _IMAGES_IN_A_SHARD) for n in range(0, len(names), _IMAGES_IN_A_SHARD))
    return [
        Shard(names[run.start], *owner, None, len(names[run]), names[run], labels[run])
        for run in runs
    ]


def _faults(rejected: Sequence[Skipped]) -> list[Fault]:
    return [Fault(each.reason, check="files", file=each.item) for each in rejected]


def _holds_images(folder: Path, depth: int) -> bool:
    found = contents(folder)
    return any(map(is_image_name, found.files)) or (
        depth > 0 and any(_holds_images(folder / name, depth - 1) for name in found.folders)
    )
