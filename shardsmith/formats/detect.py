"""Find out from its content what kind of source a path holds, and open it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shardsmith.core.errors import DataError
from shardsmith.core.impostors import read_head
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, option
from shardsmith.formats import mnist
from shardsmith.formats.cifar.forms import has_batches
from shardsmith.formats.cifar.locate import DownloadParams, fetched
from shardsmith.formats.cifar.source import open_cifar
from shardsmith.formats.dataset import open_written
from shardsmith.formats.folder.source import CLASS_ORDER, ClassOrder, open_folder
from shardsmith.formats.recordio.codec import MAGIC
from shardsmith.formats.recordio.layout import Layout
from shardsmith.formats.recordio.source import open_recordio, rec_names
from shardsmith.formats.series import shards_by_split
from shardsmith.formats.table import open_listed
from shardsmith.formats.tfrecord import source as tfrecord
from shardsmith.formats.tfrecord.runs import Keys
from shardsmith.formats.webdataset import source as webdataset
from shardsmith.images.sniff import is_image_name
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE
from shardsmith.storage.walk import (
    Contents,
    contents,
    descend,
    nothing_found,
    require_exists,
    require_not_archive,
)

SourceKind = Literal[
    "dataset", "recordio", "tfrecord", "webdataset", "cifar", "mnist", "csv", "folder"
]

# An archive or its folder, but not a tree of images such as cifar-10-png.
_CIFAR_NAME = re.compile(r"cifar-10.*(\.tar|\.gz|\.tgz|-batches-py|-bin|-python|-binary)", re.I)
_KINDS = (
    "RecordIO, TFRecord or WebDataset shards, folders of classes, CIFAR batches, idx files, "
    "or a dataset that shardsmith wrote"
)


@dataclass(frozen=True, kw_only=True)
class AnySourceParams(DownloadParams):
    """How a source of any kind is read."""

    source: Path = option(REQUIRED, f"a CSV of paths and labels, {_KINDS}", recorded="local")
    image_key: str | None = option(
        None, "the TFRecord feature, or WebDataset extension, of the image", metavar="KEY"
    )
    label_key: str | None = option(
        None, "the TFRecord feature, or WebDataset extension, of the label", metavar="KEY"
    )
    source_layout: Layout | None = option(
        None, "a RecordIO source's layout (default: found from its records)"
    )
    class_order: ClassOrder = CLASS_ORDER


def open_any(params: AnySourceParams, pool: Pool) -> Source:
    kind, path = detect(fetched(params, params.source, pool.runtime))
    keys = (params.image_key, params.label_key)
    openers: dict[SourceKind, Callable[[], Source]] = {
        "dataset": lambda: open_written(path, pool),
        "recordio": lambda: open_recordio(path, pool, params.source_layout),
        "tfrecord": lambda: tfrecord.open_tfrecords(path, pool, Keys.of(*keys)),
        "webdataset": lambda: webdataset.open_webdataset(path, pool, *keys),
        "cifar": lambda: open_cifar(path, pool),
        "mnist": lambda: mnist.open_mnist(path, pool),
        "csv": lambda: open_listed(path),
        "folder": lambda: open_folder(path, params.class_order),
    }
    source = openers[kind]()
    if len(source) and source.labels.min() < 0:
        row = int(source.labels.argmin())
        raise DataError(
            f"{path}: {source.store.name(row)} has the label {source.labels[row]}, but a class "
            "is a whole number from 0. Leave unlabelled shards out of the folder."
        )
    return source


def detect(path: Path) -> tuple[SourceKind, Path]:
    """The kind, and the file or folder to open: ``path``, or what it only wraps."""
    require_exists(path)
    if not path.is_dir():
        return _kind_of_file(path), path
    folder = descend(path, lambda folder, found: _kind_of_folder(folder, found) is not None)
    if folder is not None and (kind := _kind_of_folder(folder, contents(folder))):
        return kind, folder
    if contents(path).folders or any(map(is_image_name, contents(path).files)):
        return "folder", path
    raise nothing_found(path, _KINDS)


def _kind_of_file(path: Path) -> SourceKind:
    head, name = read_head(path), path.name.lower()
    if head[:4] == MAGIC.to_bytes(4, "little") or name.endswith(".rec"):
        return "recordio"
    if name.endswith((".csv", ".tsv", ".txt")):
        return "csv"
    if webdataset.is_shard(path):
        return "cifar" if name.startswith("cifar") else "webdataset"
    if tfrecord.is_shard(path):
        return "tfrecord"
    require_not_archive(path, "a folder")
    raise DataError(f"{path}: is neither a CSV nor a shard. Name a folder of {_KINDS}.")


def _kind_of_folder(folder: Path, found: Contents) -> SourceKind | None:
    """Any kind but a folder of classes, which is what remains."""
    if MANIFEST in found.files and PROVENANCE in found.files:
        return "dataset"
    if rec_names(found):
        return "recordio"
    if mnist.has_idx_files(found):
        return "mnist"
    if has_batches(found) or any(map(_CIFAR_NAME.fullmatch, (*found.files, *found.folders))):
        is_tfrecord = any(tfrecord.has_records(folder / name) for name in found.files)
        return "tfrecord" if is_tfrecord else "cifar"
    if shards_by_split(folder, found, tfrecord.is_shard):
        return "tfrecord"
    # Beside class folders, a tar file is the archive that they came from.
    if (tars := shards_by_split(folder, found, webdataset.is_shard)) and not (
        found.folders and all("/" not in name for names in tars.values() for name in names)
    ):
        return "webdataset"
    return None
