"""The formats that have no shards."""

from pathlib import Path
from typing import Any

from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.formats.base import Format
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.source import open_pairs
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import ScanOptions
from shardsmith.storage.walk import Contents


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
