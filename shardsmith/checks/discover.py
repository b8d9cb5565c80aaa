"""Find the datasets at or below a path.

`foreign` is imported on use: it brings the reader of every format, and a manifest needs none.
"""

import dataclasses
import os
import re
from pathlib import Path

from shardsmith.checks.dataset import Dataset
from shardsmith.checks.findings import warning
from shardsmith.checks.ledger import Ledger
from shardsmith.checks.listed import listed_dataset
from shardsmith.core.errors import DataError
from shardsmith.sidecars.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    PROVENANCE,
)
from shardsmith.storage.streams import first_bytes
from shardsmith.storage.walk import Contents, contents, require_exists

_OUR_MANIFEST = re.compile(rb'\s*\{\s*"format_version":\s*(\d{1,9}),\s*"pipeline":')


def find_datasets(path: Path) -> list[Dataset]:
    """In name order. Hidden folders, such as a build's scratch, are passed over."""
    require_exists(path)
    found = _below(path, frozenset()) if path.is_dir() else _lone_shard(path)
    if not found:
        raise DataError(
            f"{path}: holds nothing to check. Name a dataset that shardsmith wrote, RecordIO, "
            "TFRecord or WebDataset shards, folders of classes, or a folder above any of those."
        )
    return found


def _lone_shard(path: Path) -> list[Dataset]:
    from shardsmith.checks import external as foreign

    return foreign.lone_shard(path)


def _below(folder: Path, above: frozenset[str]) -> list[Dataset]:
    if (real := os.path.realpath(folder)) in above:
        return []
    try:
        found = contents(folder)
        if dataset := _ours(folder, found):
            return [dataset]
        from shardsmith.checks import external as foreign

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
            return listed_dataset(folder)
    if signed and int(signed[1]) > FORMAT_VERSION:  # its files may be of any kind
        return Dataset(folder, "unknown", findings=ledger.findings(), is_refused=True)
    from shardsmith.checks import external as foreign

    unlisted = next(iter(foreign.datasets_in(folder, found)[0]), Dataset(folder, "indices"))
    return dataclasses.replace(unlisted, findings=[*ledger.findings(), *unlisted.findings])


def _if_it_parses(folder: Path) -> Dataset | None:
    """Other tools write a manifest.json too."""
    try:
        return listed_dataset(folder)
    except DataError:
        return None
