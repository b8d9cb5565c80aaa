"""What a dataset with a manifest is made of."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from shardsmith.checks.dataset import (
    FORMATS,
    Dataset,
    Shard,
    index_names,
    labels_name,
    runs_of_images,
)
from shardsmith.core.errors import DataError
from shardsmith.sidecars.manifest import MANIFEST, Manifest, read_manifest


def listed_dataset(folder: Path) -> Dataset:
    if not (folder / MANIFEST).is_file():
        raise DataError("is no regular file. Restore it.")
    manifest = read_manifest(folder)
    numbers = [n or 0 for file in manifest.files for n in (file.records, file.client)]
    is_whole = bool not in map(type, numbers)  # JSON's true passes for an int
    for each in manifest.label_counts:
        is_whole &= type(each.client) is not bool
        for listed in filter(None, ([each.client or 0], each.labels, each.counts)):
            numbers += [min(listed), max(listed)]
    if not (is_whole and 0 <= min(numbers, default=0) <= max(numbers, default=0) < 2**62):
        raise DataError("is damaged: a count or a label is no whole number from 0. Rebuild it.")
    if manifest.format not in (*FORMATS, "indices"):
        raise DataError(f"has the unknown format {manifest.format!r}. Upgrade shardsmith.")
    shards = _images(manifest) if manifest.format == "folder" else _shards(manifest)
    return Dataset(folder, manifest.format, list(shards), manifest)


def _shards(manifest: Manifest) -> Iterator[Shard]:
    listed = {file.path for file in manifest.files}
    for file in manifest.shards:
        names = [labels_name(file.path)] if manifest.format == "array" else index_names(file.path)
        companion = next((name for name in names if name in listed), None)
        owner = (file.split or "train", file.client)
        yield Shard(file.path, manifest.format, *owner, companion, file.records)


def _images(manifest: Manifest) -> Iterator[Shard]:
    """The manifest lists a file, if only a marker, in every class folder."""
    paths = (file.path.split("/") for file in manifest.files)
    folders = sorted({parts[-2] for parts in paths if len(parts) > 2})
    label_of = {name: label for label, name in enumerate(folders)}
    for owner, files in itertools.groupby(
        manifest.shards, lambda f: (f.split or "train", f.client)
    ):
        names = [file.path for file in files]
        labels = [label_of.get(name.rpartition("/")[0].rpartition("/")[2], -1) for name in names]
        yield from runs_of_images(owner, names, labels)
