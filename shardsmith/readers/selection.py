"""Which files a path, a split and a client mean."""

import operator
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.formats.series import require_whole_series
from shardsmith.sidecars.manifest import (
    MANIFEST,
    ClassEntry,
    FileEntry,
    read_classes,
    read_manifest,
)
from shardsmith.storage.walk import contents, require_folder

_CLIENT_FOLDER = re.compile(r"client_([0-9]+)")
_SPLIT = "(train|val|test)"
# How `split` and `face` name what a client's folder holds. A folder's name ends in a slash.
_NAMING = {
    "recordio": re.compile(rf"{_SPLIT}\.rec"),
    "tfrecord": re.compile(rf"{_SPLIT}-\d+-of-\d+\.tfrecord"),
    "webdataset": re.compile(rf"{_SPLIT}-\d+\.tar"),
    "array": re.compile(rf"{_SPLIT}_images\.npy"),
    "folder": re.compile(rf"{_SPLIT}/"),
}


@dataclass(frozen=True)
class Selection:
    """Shards in record order. Without a manifest only their path, format and split are known."""

    folder: Path
    shards: list[FileEntry]
    classes: list[ClassEntry] = field(default_factory=list)
    encoding: dict[str, Any] = field(default_factory=dict)
    has_manifest: bool = False

    @property
    def format(self) -> str:
        return self.shards[0].format

    @property
    def content(self) -> str:
        return str(self.encoding.get("content", "classification"))

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        size = self.encoding.get("size")
        return (size, size, 3) if size else None

    @property
    def paths(self) -> list[Path]:
        return [self.folder / shard.path for shard in self.shards]


def select(path: StrPath, split: str, client: int | None) -> Selection:
    """``path`` is a dataset folder, a client's folder, or an OUT with one dataset folder in it."""
    folder = Path(path).expanduser().absolute()
    split = "val" if split == "validation" else split
    client = _client_number(client)
    if folder.suffix == ".pkl" and folder.is_file():  # a worker's whole share is this one file
        return Selection(folder.parent, [FileEntry(folder.name, 0, "", "pickle")])
    require_folder(folder, "a dataset folder")
    if (folder / MANIFEST).exists():
        return _listed(folder, split, client)
    if named := _CLIENT_FOLDER.fullmatch(folder.name):
        if client not in (None, int(named[1])):
            raise UsageError(f"{folder}: is one client's folder, but client is {client}. Drop it.")
        if (folder.parent / MANIFEST).exists():
            return _listed(folder.parent, split, int(named[1]))
        client = None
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
    manifest = read_manifest(folder)
    if manifest.format == "indices" or not manifest.shards:
        raise DataError(
            f"{folder}: holds indices, but no images. Give those of its partition.json to your "
            "own dataset, or run `shardsmith split` with from_partition and another format."
        )
    shards = _chosen(folder, manifest.shards, split, client)
    owners = {None, *(shard.client for shard in shards)}
    classes = [entry for entry in read_classes(folder) if entry.client in owners]
    encoding = {"size": manifest.parameters.get("size"), **manifest.encoding}
    return Selection(folder, shards, classes, encoding, has_manifest=True)


def _unlisted(folder: Path, split: str, client: int | None) -> Selection:
    found = contents(folder)
    shards = [
        FileEntry(name.rstrip("/"), 0, "", kind, match[1])
        for kind, naming in _NAMING.items()
        for name in (*found.files, *(f"{each}/" for each in found.folders))
        if (match := naming.fullmatch(name))
    ]
    if len(kinds := sorted({shard.format for shard in shards})) != 1:
        held = f"mixes {inline(kinds)}" if kinds else "holds no client's shards"
        raise DataError(
            f"{folder}: has no {MANIFEST}, and {held}. Name a folder that shardsmith wrote."
        )
    require_whole_series(folder, [shard.path for shard in shards])
    return Selection(folder, _chosen(folder, shards, split, client))


def _chosen(
    folder: Path, shards: list[FileEntry], split: str, client: int | None
) -> list[FileEntry]:
    held = [shard for shard in shards if shard.split == split]
    if not held:
        splits = list(dict.fromkeys(shard.split for shard in shards))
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
