"""What a dataset without a manifest is made of, judged by names and first bytes."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.checks.dataset import (
    FORMATS,
    Dataset,
    Owner,
    Shard,
    index_names,
    labels_name,
    runs_of_images,
)
from shardsmith.checks.ledger import Ledger
from shardsmith.core.progress import without_warnings
from shardsmith.formats.cifar.forms import has_batches
from shardsmith.formats.folder.source import open_folder
from shardsmith.formats.mnist import has_idx_files
from shardsmith.formats.series import (
    SPLITS,
    require_whole_series,
    split_of_file,
    split_of_folder,
)
from shardsmith.formats.tfrecord import source as tfrecord
from shardsmith.formats.webdataset import source as webdataset
from shardsmith.images.sniff import is_image_name
from shardsmith.sidecars.manifest import PROVENANCE, ClassEntry
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import Contents, contents, walk

_CLIENT = re.compile(r"client_(\d{4,9})", re.ASCII)
_PICKLE = re.compile(r"(?:train|val|test)_data(?:_(\d{1,9}))?\.pkl", re.ASCII)


def lone_shard(path: Path) -> list[Dataset]:
    shard = _shard(path.parent, path.name, None, None)
    return [Dataset(path, shard.format, [shard])] if shard else []


def datasets_in(root: Path, found: Contents) -> tuple[list[Dataset], set[str]]:
    """A dataset for each format here or in split and client folders, and those folders' names."""
    is_raw = has_batches(found) or has_idx_files(found)  # whose names look like those of shards
    places = [] if is_raw else list(_places(root, "", found, None))
    shards = [
        shard
        for prefix, inside, split, client in places
        for name in inside.files
        if (shard := _shard(root, prefix + name, split, client))
    ]
    taken = {prefix.partition("/")[0] for prefix, *_ in places} | {"idx_files"}
    trees = [
        (prefix, (split, client))
        for prefix, inside, split, client in places
        if split and any(_holds_images(root / prefix / name, 1) for name in inside.folders)
    ]
    if any(split == "train" for _, (split, _) in trees):
        has_clients = any(client is not None for _, (_, client) in trees)
        return [_client_trees(root, trees) if has_clients else class_tree(root)], taken
    shards.sort(key=lambda s: (s.client is None, s.client or 0, SPLITS.index(s.split)))
    held = {kind: [each for each in shards if each.format == kind] for kind in FORMATS}
    indexes = [p + name for p, inside, *_ in places for name in inside.files if name[-4:] == ".idx"]
    datasets = [_of_shards(root, own, shards, indexes) for own in held.values() if own]
    return datasets, taken if datasets else set()


def is_class_tree(root: Path, found: Contents, deeper: Sequence[Dataset]) -> bool:
    """Whether the folders in ``root`` are classes, given the datasets that they seem to be."""
    if any(each.format != "folder" or each.manifest for each in deeper):
        return False
    if len(deeper) > 1 and all(len(each.classes) == 1 for each in deeper):
        return True  # as in Tiny ImageNet, whose classes each have a folder of images
    with_images = sum(_holds_images(root / name, 0) for name in found.folders)
    return with_images > 0 and with_images >= len(deeper)


def class_tree(root: Path) -> Dataset:
    ledger = Ledger()
    with ledger.catching("labels", ".", root):
        with without_warnings():  # they are about building; what is unsound becomes a finding
            source = open_folder(root)
        assert isinstance(source.store, LooseFiles)
        listing, shards = source.store.listing, []
        for split, rows in source.splits.items():
            names, labels = listing.names[rows.start : rows.stop], source.labels_of(split)
            shards += runs_of_images((split, None), names, labels.tolist())
        for each in source.rejected:
            ledger.error("files", each.item, each.reason)
        classes = [ClassEntry(label, c.source, c.name) for label, c in source.classes.items()]
        path = root / listing.root.relative_to(root.absolute())
        return Dataset(path, "folder", shards, None, ledger.findings(), classes)
    return Dataset(root, "folder", findings=ledger.findings(), is_refused=True)


def _places(
    root: Path, prefix: str, found: Contents, client: int | None
) -> Iterator[tuple[str, Contents, str | None, int | None]]:
    yield prefix, found, None, client
    for name in found.folders:
        number = _CLIENT.fullmatch(name) if client is None else None
        if not number and not split_of_folder(name):
            continue
        inside = contents(root / prefix / name)
        if PROVENANCE in inside.files:  # a dataset that happens to be called test
            continue
        if number:
            yield from _places(root, f"{name}/", inside, int(number[1]))
        else:
            yield f"{prefix}{name}/", inside, split_of_folder(name), client


def _shard(root: Path, name: str, split: str | None, client: int | None) -> Shard | None:
    base = name.rpartition("/")[2]
    owner = (split or split_of_file(base) or "train", client)
    if is_image_name(base):
        return None
    if pickle := _PICKLE.fullmatch(base):
        return Shard(name, "pickle", base.partition("_")[0], int(pickle[1]) if pickle[1] else None)
    if base.endswith("_images.npy"):
        return Shard(name, "array", *owner, labels_name(name))
    if webdataset.is_shard(root / name):
        return None if base.lower().startswith("cifar-10") else Shard(name, "webdataset", *owner)
    is_rec = base.lower().endswith(".rec")
    if is_rec or tfrecord.is_shard(root / name):
        index = next((each for each in index_names(name) if os.path.lexists(root / each)), None)
        return Shard(name, "recordio" if is_rec else "tfrecord", *owner, index)
    return None


def _of_shards(root: Path, own: list[Shard], every: list[Shard], indexes: list[str]) -> Dataset:
    ledger, kind = Ledger(), own[0].format
    with ledger.catching("files", ".", root):
        require_whole_series(root, [shard.name for shard in own])
    if kind in ("recordio", "tfrecord"):
        for name in sorted(set(indexes).difference(shard.companion for shard in every)):
            ledger.warning("index", name, "is the index of no shard here. Is a shard missing?")
    return Dataset(root, kind, own, findings=ledger.findings())


def _client_trees(root: Path, trees: list[tuple[str, Owner]]) -> Dataset:
    folders = sorted({name for prefix, _ in trees for name in contents(root / prefix).folders})
    label_of, shards, ledger = {name: n for n, name in enumerate(folders)}, [], Ledger()
    for prefix, owner in trees:
        listing = walk(root, is_image_name, [prefix + n for n in contents(root / prefix).folders])
        labels = [label_of[name[len(prefix) :].partition("/")[0]] for name in listing.names]
        shards += runs_of_images(owner, listing.names, labels)
        for each in listing.rejected:
            ledger.error("files", each.item, each.reason)
    classes = [ClassEntry(label, name, name) for name, label in label_of.items()]
    return Dataset(root, "folder", shards, None, ledger.findings(), classes)


def _holds_images(folder: Path, depth: int) -> bool:
    found = contents(folder)
    return any(map(is_image_name, found.files)) or (
        depth > 0 and any(_holds_images(folder / name, depth - 1) for name in found.folders)
    )
