"""A whole dataset that shardsmith wrote, as a source of labelled images."""

import dataclasses
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.index import ClassName, Source, consecutive
from shardsmith.core.parallel import Pool
from shardsmith.formats.series import SPLITS
from shardsmith.formats.written import OPENERS, inconsistent, open_shards
from shardsmith.sidecars.manifest import CLASSES, ClassEntry, FileEntry, read_classes, read_manifest


def open_written(folder: Path, pool: Pool) -> Source:
    """All clients together. Labels that restart on each client become the original ones."""
    manifest, classes = read_manifest(folder), read_classes(folder)
    content = manifest.encoding.get("content", "classification")
    if manifest.format not in OPENERS or content != "classification":
        raise DataError(f"{folder}: holds no labelled images. Name the source that it was made of.")
    held = {split: [each for each in manifest.shards if each.split == split] for split in SPLITS}
    if not held["train"]:  # a probe set or a gallery
        held = {"train": manifest.shards}
    shards = [shard for each in held.values() for shard in each]
    source = open_shards(folder, shards, pool)
    counts = {split: sum(s.records or 0 for s in each) for split, each in held.items() if each}
    source = dataclasses.replace(source, splits=consecutive(counts))
    if any(each.client is not None for each in classes):
        labels = _original_labels(source, shards, classes)
        return dataclasses.replace(source, labels=labels)
    return dataclasses.replace(source, classes={each.label: _name_of(each) for each in classes})


def _name_of(entry: ClassEntry) -> ClassName:
    return ClassName(entry.source if isinstance(entry.source, str) else entry.label, entry.name)


def _original_labels(source: Source, shards: list[FileEntry], classes: list[ClassEntry]) -> Ints:
    originals = {(each.client, each.label): each.source for each in classes}
    cuts = np.cumsum([shard.records or 0 for shard in shards])[:-1]
    labels = []
    for shard, own in zip(shards, np.split(source.labels, cuts), strict=True):
        written, places = np.unique(own, return_inverse=True)
        found = [originals.get((shard.client, label)) for label in written.tolist()]
        for label, original in zip(written, found, strict=True):
            if not isinstance(original, int) or not 0 <= original < 2**63:
                fault = f"has no source label for the label {label} of {shard.path}"
                raise inconsistent(source.path / CLASSES, fault)
        labels.append(np.array(found, np.int64)[places])
    return np.concatenate(labels)
