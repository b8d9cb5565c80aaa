"""The formats that have no shards."""

import re
from pathlib import Path
from typing import Any

from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.formats import mnist
from shardsmith.formats.base import Format
from shardsmith.formats.cifar.forms import has_batches
from shardsmith.formats.cifar.source import open_cifar
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.source import open_pairs
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import ScanOptions
from shardsmith.formats.table import open_listed
from shardsmith.formats.tfrecord.format import has_records
from shardsmith.storage.walk import Contents

# An archive or its folder, but not a tree of images such as cifar-10-png.
_CIFAR_NAME = re.compile(r"cifar-10.*(\.tar|\.gz|\.tgz|-batches-py|-bin|-python|-binary)", re.I)


class CifarFormat(Format):
    name, noun, has_shards = "cifar", "CIFAR batches", False

    def detect_file(self, path: Path) -> bool:
        name = path.name.lower()
        return name.startswith("cifar") and name.endswith((".tar", ".tar.gz", ".tgz"))

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        is_named = any(map(_CIFAR_NAME.fullmatch, (*found.files, *found.folders)))
        return (has_batches(found) or is_named) and not any(
            has_records(folder / name) for name in found.files
        )

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_cifar(path, pool)


class MnistFormat(Format):
    name, noun, has_shards = "mnist", "idx files", False

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        return mnist.has_idx_files(found)

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return mnist.open_mnist(path, pool)


class TableFormat(Format):
    name, noun, has_shards = "csv", "a CSV of paths and labels", False

    def detect_file(self, path: Path) -> bool:
        return path.name.lower().endswith((".csv", ".tsv", ".txt"))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_listed(path)


class PairsFormat(Format):
    name, noun, has_shards = "pairs", "images with masks", False
    content = "segmentation"

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        return {"images", "masks"} <= set(found.folders) or bool(celebamask.find_root(folder))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        if celebamask.find_root(path):
            return open_pairs(path, None)
        return open_pairs(path / "images", path / "masks")

    def image_of(self, record: Any, options: ScanOptions) -> bytes:
        return bytes(record.image)
