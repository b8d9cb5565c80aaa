"""Find the datasets at or below a path."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from shardsmith.checks import foreign
from shardsmith.checks.dataset import Dataset, Shard, index_names, labels_name
from shardsmith.checks.findings import warning
from shardsmith.checks.ledger import Ledger
from shardsmith.core.errors import DataError
from shardsmith.formats.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    PROVENANCE,
    Manifest,
    read_manifest,
)
from shardsmith.sources.files.streams import first_bytes
from shardsmith.sources.files.walk import Contents, contents, require_exists

_OUR_MANIFEST = re.compile(rb'\s*\{\s*"format_version":\s*(\d{1,9}),\s*"pipeline":')


def find_datasets(path: Path) -> list[Dataset]:
    """In name order. Hidden folders, such as a build's scratch, are passed over."""
    require_exists(path)
    found = _below(path, frozenset()) if path.is_dir() else foreign.lone_shard(path)
    if not found:
        raise DataError(
            f"{path}: holds nothing to check. Name a dataset that shardsmith wrote, RecordIO, "
            "TFRecord or WebDataset shards, folders of classes, or a folder above any of those."
        )
    return found


def _below(folder: Path, above: frozenset[str]) -> list[Dataset]:
    if (real := os.path.realpath(folder)) in above:
        return []
    try:
        found = contents(folder)
        if dataset := _ours(folder, found):
            return [dataset]
        datasets, taken = foreign.datasets_in(folder, found)
    except (DataError, OSError) as fault:
        ledger = Ledger()
        with ledger.catching("files", ".", folder):
            raise fault
        return [Dataset(folder, "unknown", findings=ledger.findings(), is_refused=True)]
    others = [name for name in found.folders if name not in taken]
    deeper = [each for name in others for each in _below(folder / name, above | {real})]
    if not datasets and foreign.is_class_tree(folder, found, deeper):
        return [foreign.class_tree(folder)]
    return [*datasets, *deeper]


def _ours(folder: Path, found: Contents) -> Dataset | None:
    signed = _OUR_MANIFEST.match(first_bytes(folder / MANIFEST, 256))
    if not signed and PROVENANCE not in found.files:
        return _if_it_parses(folder) if MANIFEST in found.files else None
    ledger = Ledger()
    if MANIFEST not in found.files:
        ledger.add(warning("manifest", MANIFEST, "is missing, so a changed file may go unseen."))
    else:
        with ledger.catching("manifest", MANIFEST, folder / MANIFEST):
            return _listed(folder)
    if signed and int(signed[1]) > FORMAT_VERSION:  # its files may be of any kind
        return Dataset(folder, "unknown", findings=ledger.findings(), is_refused=True)
    unlisted = next(iter(foreign.datasets_in(folder, found)[0]), Dataset(folder, "indices"))
    return dataclasses.replace(unlisted, findings=[*ledger.findings(), *unlisted.findings])


def _if_it_parses(folder: Path) -> Dataset | None:
    """Other tools write a manifest.json too."""
    try:
        return _listed(folder)
    except DataError:
        return None


def _listed(folder: Path) -> Dataset:
    if not (folder / MANIFEST).is_file():
        raise DataError("is no regular file. Restore it.")
    manifest = read_manifest(folder)
    numbers = [n or 0 for file in manifest.files for n in (file.records, file.client)]
    for each in manifest.label_counts:
        numbers += [each.client or 0, *each.labels, *each.counts]
    is_paired = all(len(each.labels) == len(each.counts) for each in manifest.label_counts)
    is_whole = is_paired and set(map(type, numbers)) <= {int}
    if not (is_whole and 0 <= min(numbers, default=0) <= max(numbers, default=0) < 2**62):
        raise DataError("is damaged: a count or a label is no whole number from 0. Rebuild it.")
    if manifest.format not in (*foreign.FORMATS, "indices"):
        raise DataError(f"has the unknown format {manifest.format!r}. Upgrade shardsmith.")
    shards = _pictures(manifest) if manifest.format == "folder" else _shards(manifest)
    return Dataset(folder, manifest.format, list(shards), manifest)


def _shards(manifest: Manifest) -> Iterator[Shard]:
    listed = {file.path for file in manifest.files}
    for file in manifest.shards:
        names = [labels_name(file.path)] if manifest.format == "array" else index_names(file.path)
        companion = next((name for name in names if name in listed), None)
        owner = (file.split or "train", file.client)
        yield Shard(file.path, manifest.format, *owner, companion, file.records)


def _pictures(manifest: Manifest) -> Iterator[Shard]:
    """The manifest lists a file, if only a marker, in every class folder."""
    paths = (file.path.split("/") for file in manifest.files)
    folders = sorted({parts[-2] for parts in paths if len(parts) > 2})
    label_of = {name: label for label, name in enumerate(folders)}
    for owner, files in itertools.groupby(
        manifest.shards, lambda f: (f.split or "train", f.client)
    ):
        names = [file.path for file in files]
        labels = [label_of.get(name.rpartition("/")[0].rpartition("/")[2], -1) for name in names]
        yield from foreign.runs_of_pictures(owner, names, labels)
