"""A dataset that shardsmith wrote, read by its manifest."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import SPLITS, ClassName, Source
from shardsmith.core.parallel import Pool
from shardsmith.formats.base import Format, ShardSet, ShardSource
from shardsmith.formats.params import ReadParams
from shardsmith.formats.registry import FORMATS, format_named
from shardsmith.formats.scan import ScanOptions, Shard
from shardsmith.sidecars import partition
from shardsmith.sidecars.client import CLIENT_FILE, parse_client_file
from shardsmith.sidecars.manifest import (
    CLASSES,
    MANIFEST,
    PROVENANCE,
    ClassEntry,
    Manifest,
    read_classes,
    read_manifest,
)
from shardsmith.storage.files import (
    is_file,
    read_bytes,
)
from shardsmith.storage.walk import Contents


class WrittenDataset(Format):
    """An output as a source: all clients together.

    Where each client's labels restart, the first source's are used.
    """

    name, noun, has_shards = "dataset", "a dataset that shardsmith wrote", False

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        return MANIFEST in found.files and PROVENANCE in found.files

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        dataset, classes = listed_dataset(path), read_classes(path)
        if not dataset.format.has_shards or scan_options(dataset).content != "classification":
            raise DataError(
                f"{path}: holds no labelled images. Name the source that it was made of."
            )
        shards = [each for split in SPLITS for each in dataset.shards if each.split == split]
        divided = _partition_of(dataset)
        if divided and divided.noisy_labels:
            raise DataError(
                f"{path}: has label noise, which would pass for true labels and reach a holdout. "
                "Name the source that it was made of."
            )
        if divided and divided.dealt_test:  # the clients' test sets repeat the one at the root
            shards = [each for each in shards if each.split != "test" or each.client is None]
        if not any(each.split == "train" for each in shards):  # a probe set or a gallery
            shards = [dataclasses.replace(each, split="train") for each in dataset.shards]
        source = open_intact(dataset, shards, pool, hashes=True)
        if any(each.client is not None for each in classes):
            are_named = all(isinstance(each.source, str) for each in classes)
            folders = sorted({str(each.source) for each in classes}) if are_named else []
            labels = _original_labels(source, shards, classes, folders)
            names = dict(enumerate(map(ClassName, folders)))
            return dataclasses.replace(source, labels=labels, classes=names)
        return dataclasses.replace(source, classes={each.label: _name_of(each) for each in classes})


def listed_dataset(folder: Path, name: str = MANIFEST) -> ShardSet:
    """The shards that a file in ``folder`` lists: its manifest, or a client's own file."""
    if not is_file(path := folder / name):
        raise DataError(f"{path}: is no regular file. Restore it.")
    if name == CLIENT_FILE:
        return listed_in(path, *parse_client_file(read_bytes(path), path))
    return listed_in(path, read_manifest(folder))


def listed_in(path: Path, manifest: Manifest, classes: Sequence[ClassEntry] = ()) -> ShardSet:
    """The shards of a manifest that has been read from ``path``."""
    if manifest.format not in FORMATS:
        raise DataError(f"{path}: has the unknown format {manifest.format!r}. Upgrade shardsmith.")
    if others := sorted({file.format for file in manifest.shards} - {manifest.format}):
        raise _inconsistent(
            path, f"lists shards of {others[0]}, but its format is {manifest.format}"
        )
    found = format_named(manifest.format)
    return ShardSet(path.parent, found, found.listed_shards(manifest), manifest, classes=classes)


def scan_options(dataset: ShardSet, params: ReadParams | None = None) -> ScanOptions:
    """A manifest says how its dataset is read. ``params`` are for one that has none."""
    if dataset.manifest is None:
        return ScanOptions(params=params.part(ReadParams) if params else ReadParams())
    encoding = {"content": "classification", **dataset.manifest.encoding}
    return ScanOptions(encoding=encoding, is_ours=True)


def open_intact(
    dataset: ShardSet,
    shards: Sequence[Shard],
    pool: Pool,
    hashes: bool = False,
    whole: bool = False,
) -> ShardSource:
    """As `Format.open_shards`, but raises if any record of these shards is bad or missing."""
    root, options = dataset.root, scan_options(dataset)
    if not shards:
        raise _inconsistent(root / MANIFEST, "lists no shards")
    source = dataset.format.open_shards(root, shards, options, pool, hashes=hashes, whole=whole)
    if source.rejected:
        first = source.rejected[0]
        raise DataError(f"{root}: {first.item}: {first.reason} Run `shardsmith validate` on it.")
    return dataclasses.replace(source, path=dataset.path)


def _partition_of(dataset: ShardSet) -> partition.PartitionFile | None:
    """The manifest cannot tell of protocols: a build from a partition does not record them."""
    assert dataset.manifest
    if all(each.path != partition.FILE_NAME for each in dataset.manifest.files):
        return None
    path = dataset.root / partition.FILE_NAME
    return partition.decode(read_bytes(path), str(path))


def _inconsistent(path: Path, fault: str) -> DataError:
    return DataError(f"{path}: {fault}. Copy the dataset again, or rebuild it.")


def _name_of(entry: ClassEntry) -> ClassName:
    return ClassName(entry.source if isinstance(entry.source, str) else entry.label, entry.name)


def _original_labels(
    source: Source, shards: list[Shard], classes: list[ClassEntry], folders: list[str]
) -> Ints:
    """Each row's label in the first source or, if that had ``folders``, its place among them."""
    numbers: dict[int | str, int] = {name: number for number, name in enumerate(folders)}
    originals = {
        (each.client, each.label): numbers.get(each.source, each.source) for each in classes
    }
    cuts = np.cumsum([shard.records or 0 for shard in shards])[:-1]
    labels = []
    for shard, own in zip(shards, np.split(source.labels, cuts), strict=True):
        written, places = np.unique(own, return_inverse=True)
        found = [originals.get((shard.client, label)) for label in written.tolist()]
        for label, original in zip(written, found, strict=True):
            if not isinstance(original, int) or not 0 <= original < 2**63:
                fault = f"has no source label for the label {label} of {shard.name}"
                raise _inconsistent(source.path / CLASSES, fault)
        labels.append(np.array(found, np.int64)[places])
    return np.concatenate(labels)
