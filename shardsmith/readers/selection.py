"""Which shards a path, a split and a client mean."""

import dataclasses
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.formats.base import ShardSet
from shardsmith.formats.dataset import listed_dataset, scan_options
from shardsmith.formats.discover import is_client_folder, lone_shard, unlisted_datasets
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import Shard
from shardsmith.sidecars import partition
from shardsmith.sidecars.client import CLIENT_FILE
from shardsmith.sidecars.manifest import MANIFEST, ClassEntry, read_classes
from shardsmith.storage.containers import Container
from shardsmith.storage.walk import contents, require_folder

_CLIENT_FOLDER = re.compile(r"client_([0-9]+)")
_ONLY_INDICES = (
    "holds indices, but no images. Give those of its partition.json to your own dataset, "
    "or run `shardsmith split` with from_partition and another format."
)


@dataclass(frozen=True)
class Selection:
    """A dataset that is cut down to the chosen shards, and the classes of those."""

    dataset: ShardSet
    classes: Sequence[ClassEntry]

    @property
    def shards(self) -> Sequence[Shard]:
        return self.dataset.shards

    @property
    def folder(self) -> Path:
        return self.dataset.root

    @property
    def paths(self) -> list[Path]:
        return [self.folder / shard.name for shard in self.shards]

    @property
    def format(self) -> str:
        return self.dataset.format.name

    @property
    def encoding(self) -> dict[str, Any]:
        """What the manifest says of the shards, and the ``size`` of their images."""
        manifest = self.dataset.manifest
        size = manifest.parameters.get("size") if manifest else None
        return {"size": size, **scan_options(self.dataset).encoding}

    @property
    def content(self) -> str:
        return str(self.encoding.get("content", "classification"))

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        size = self.encoding["size"]
        return (size, size, 3) if size else None

    def require_sizes(self) -> None:
        """Refuse a shard that is missing, or not as large as the manifest says."""
        for listed in self.dataset.manifest.files if self.dataset.manifest else ():
            file = Container.at(self.folder / listed.path, listed.path)
            if file.size != listed.bytes:
                raise DataError(
                    f"{file.path}: has {file.size:,} bytes, but the manifest lists "
                    f"{listed.bytes:,}. Copy it again, or rebuild the dataset."
                )


def select(path: StrPath, split: str, client: int | None) -> Selection:
    """Find a split's shards.

    ``path`` is a dataset, a client's folder, one shard, or an OUT with one dataset.
    """
    folder = Path(path).expanduser().absolute()
    split = "val" if split == "validation" else split
    client = _client_number(client)
    if folder.is_file() and (alone := lone_shard(folder)):
        return Selection(alone[0], [])
    require_folder(folder, "a dataset folder")
    if (folder / MANIFEST).exists():
        return _listed(folder, split, client)
    if named := _CLIENT_FOLDER.fullmatch(folder.name):
        if client not in (None, int(named[1])):
            raise UsageError(f"{folder}: is one client's folder, but client is {client}. Drop it.")
        if (folder.parent / MANIFEST).exists():
            return _listed(folder.parent, split, int(named[1]))
        client = None
    if is_client_folder(folder):
        dataset = listed_dataset(folder, CLIENT_FILE)
        return Selection(_chosen(dataset, split, client), dataset.classes)
    below = [name for name in contents(folder).folders if (folder / name / MANIFEST).exists()]
    if len(below) > 1:
        raise DataError(f"{folder}: holds the datasets {inline(below)}. Name one of them.")
    return _listed(folder / below[0], split, client) if below else _unlisted(folder, split, client)


def _client_number(client: Any) -> int | None:
    try:
        return None if client is None else operator.index(client)
    except TypeError:
        raise UsageError(f"client is {client!r}. Give its number, from 0, or None.") from None


def _listed(folder: Path, split: str, client: int | None) -> Selection:
    dataset = listed_dataset(folder)
    if not dataset.shards:
        raise DataError(f"{folder}: {_ONLY_INDICES}")
    dataset = _chosen(dataset, split, client)
    owners = {None, *(shard.client for shard in dataset.shards)}
    return Selection(dataset, [entry for entry in read_classes(folder) if entry.client in owners])


def _unlisted(folder: Path, split: str, client: int | None) -> Selection:
    # Folders that shardsmith wrote need no guess, and their labels are torchvision's.
    as_written = ReadParams(levels="split/label", class_order="text")
    found = unlisted_datasets(folder, contents(folder), as_written)
    if not found and (folder / partition.FILE_NAME).exists():  # one combination of a sweep
        raise DataError(f"{folder}: {_ONLY_INDICES}")
    if len(found) != 1:
        names = [each.format.name for each in found]
        held = f"mixes {inline(names)}" if found else "holds no client's shards"
        raise DataError(
            f"{folder}: has no {MANIFEST}, and {held}. Name a folder that shardsmith wrote."
        )
    for fault in found[0].faults:
        if fault.effect != "warning":
            raise DataError(f"{folder / fault.place('.')}: {fault.message}")
    return Selection(_chosen(found[0], split, client), found[0].classes)


def _chosen(dataset: ShardSet, split: str, client: int | None) -> ShardSet:
    """The dataset cut down to one split and client, since a reader is pickled for each worker."""
    shards, manifest = _shards_of(dataset, split, client), dataset.manifest
    if manifest:
        names = {name for shard in shards for name in shard.members or [shard.name]}
        files = [file for file in manifest.files if file.path in names]
        manifest = dataclasses.replace(manifest, files=files, label_counts=[], skipped=[])
    return dataclasses.replace(dataset, shards=shards, manifest=manifest)


def _shards_of(dataset: ShardSet, split: str, client: int | None) -> list[Shard]:
    folder, held = dataset.path, [shard for shard in dataset.shards if shard.split == split]
    if not held:
        splits = list(dict.fromkeys(shard.split for shard in dataset.shards))
        raise DataError(f"{folder}: has no split {split!r}, only {inline(splits)}. Name one.")
    own = [shard for shard in held if shard.client == client]
    if own or client is None:
        return own or held
    clients = sorted({shard.client for shard in held if shard.client is not None})
    if not clients:
        raise DataError(f"{folder}: its {split} split belongs to no client. Leave client out.")
    is_run = len(clients) > 2 and clients[-1] - clients[0] == len(clients) - 1
    there = f"{clients[0]} to {clients[-1]}" if is_run else inline(clients)
    raise DataError(f"{folder}: its {split} split has no client {client}, only {there}. Name one.")
