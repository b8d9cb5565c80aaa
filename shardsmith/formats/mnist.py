"""MNIST-style idx files, plain or gzipped, as a source of raw pixels."""

import dataclasses
import functools
import math
import re
import struct
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError, inline, located
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.index import RawPixels, Source, consecutive
from shardsmith.core.limits import MAX_PIXELS
from shardsmith.core.parallel import Pool
from shardsmith.formats.base import Format
from shardsmith.formats.params import ReadParams
from shardsmith.storage.cache import Entry
from shardsmith.storage.containers import index_containers
from shardsmith.storage.files import is_folder, read_head
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.streams import Compression, inflate, open_stream
from shardsmith.storage.walk import Contents, contents

# What comes before the split names the set, as in emnist-letters-train-images-idx3-ubyte.gz.
_NAME = re.compile(
    r"(?P<set>.*)(?P<split>train|t10k|test)[-_.](?P<content>images|labels)[-_.]idx[13][-_.]ubyte"
    r"(?P<gzip>\.gz)?"
)
_UNSIGNED_BYTES = b"\0\0\x08"


class MnistFormat(Format):
    name, noun, has_shards = "mnist", "idx files", False

    def detect_file(self, path: Path) -> bool:
        return _NAME.fullmatch(path.name) is not None

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        return has_idx_files(found)

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_mnist(path, pool)


def has_idx_files(found: Contents) -> bool:
    return any(map(_NAME.fullmatch, found.files))


def open_mnist(path: Path, pool: Pool) -> Source:
    """Open a set of idx files: ``path`` is its folder, or one of its files among other sets."""
    given = None if is_folder(path) else _NAME.fullmatch(path.name)
    folder = path.parent if given else path
    stores, labels, counts, shapes = [], [], {}, set()
    for split, names in _names(folder, given and given["set"]).items():
        (images, entry), (label_file, label_entry) = index_containers(
            folder, names, _scan, "idx", pool
        )
        shape, own = entry.facts["shape"], label_entry.arrays["values"]
        if len(shape) != 3 or shape[0] != len(own) or not 0 < shape[1] * shape[2] <= MAX_PIXELS:
            raise DataError(
                f"{images.path}: has the shape {tuple(shape)}, but {label_file.name} has "
                f"{len(own):,} labels. Use the two files of one set."
            )
        if entry.facts["compression"] == "gzip":
            images = dataclasses.replace(images, unpack=functools.partial(inflate, "gzip"))
        store = PackedFiles.regular(images, len(own), 16, shape[1] * shape[2])
        stores.append(dataclasses.replace(store, files=(images, label_file)))
        labels.append(own.astype(np.int32))
        counts[split] = len(own)
        shapes.add((shape[1], shape[2]))
    if len(shapes) > 1:
        raise DataError(f"{folder}: its splits have images of {inline(sorted(shapes))}. Keep one.")
    return Source(
        path=path,
        kind="pixels",
        store=PackedFiles.joined(stores),
        labels=np.concatenate(labels),
        splits=consecutive(counts),
        pixels=RawPixels(1, *shapes.pop()),
    )


def _names(folder: Path, prefix: str | None) -> dict[str, list[str]]:
    """The image file and the label file of each split. torchvision keeps each gzipped too."""
    files = contents(folder).files
    matches = [
        match
        for match in filter(None, map(_NAME.fullmatch, files))
        if prefix in (None, match["set"])
        and not (match["gzip"] and match[0].removesuffix(".gz") in files)
    ]
    found: dict[tuple[str, str], list[str]] = {}
    for match in matches:
        split = "train" if match["split"] == "train" else "test"
        found.setdefault((split, match["content"]), []).append(match[0])
    if len(sets := found.get(("train", "images"), [])) > 1:
        raise DataError(
            f"{folder}: holds {len(sets)} sets of idx files. Name the images file of one as the "
            f"source: {inline(sets)}."
        )
    splits = ["train", *["test"] * any(split == "test" for split, _ in found)]
    for key in ((split, content) for split in splits for content in ("images", "labels")):
        if len(names := found.get(key, [])) != 1:
            raise DataError(
                f"{folder}: needs one idx file of {' '.join(key)}, "
                f"but has {inline(names) or 'none'}."
            )
    return {split: found[split, "images"] + found[split, "labels"] for split in splits}


def _scan(path: Path) -> Entry:
    compression: Compression = "gzip" if read_head(path).startswith(b"\x1f\x8b") else "none"
    with located(path), open_stream(path, compression) as stream:
        sign = stream.reader.read(4)
        sides = stream.reader.read(4 * sign[3]) if sign[:-1] == _UNSIGNED_BYTES else b""
        if not sides or len(sides) != 4 * sign[3]:
            raise DataError("is not an idx file of bytes. Copy it again.")
        shape = struct.unpack(f">{sign[3]}I", sides)
        values, size = bytearray(), 0
        while size <= math.prod(shape) and (chunk := stream.reader.read(CHUNK_BYTES)):
            size += len(chunk)
            values += chunk if len(shape) == 1 else b""
        if size != math.prod(shape):
            raise DataError(
                f"needs {math.prod(shape):,} bytes for its shape {shape}, but has {size:,}. "
                "Copy it again."
            )
        facts = {"xxh3_128": stream.xxh3_128(), "compression": compression, "shape": list(shape)}
    return Entry({"values": np.array(values, np.uint8)}, facts)
