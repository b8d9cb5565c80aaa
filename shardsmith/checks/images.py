"""A few decoded images from any dataset, ours or not, by split, client and index."""

import functools
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith import readers
from shardsmith.checks.dataset import Dataset, Shard, owner_text
from shardsmith.checks.discover import find_datasets
from shardsmith.checks.params import ReadingParams
from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError, located
from shardsmith.core.impostors import read_head
from shardsmith.core.index import Rejection, Source
from shardsmith.core.parallel import Pool
from shardsmith.formats.recordio.source import open_recordio
from shardsmith.formats.tfrecord import source as tfrecord
from shardsmith.formats.tfrecord.codec import compression_of
from shardsmith.formats.tfrecord.example import decode_example
from shardsmith.formats.tfrecord.runs import Keys, located_records
from shardsmith.formats.webdataset import source as webdataset
from shardsmith.images.cifar import restore
from shardsmith.images.decode import decode
from shardsmith.images.sniff import image_type
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import list_files
from shardsmith.storage.windows import open_window


@dataclass(frozen=True)
class Preview:
    """An image file's bytes, or else pixels; and the label as written, or a mask (H x W)."""

    stored: bytes | Pixels
    label: int | None = None
    mask: Pixels | None = None

    @functools.cached_property
    def image(self) -> Pixels:
        """Height x width x 3. Raises `DataError` if the image cannot be decoded."""
        if isinstance(self.stored, bytes):
            return np.asarray(decode(self.stored).image)
        return np.ascontiguousarray(np.broadcast_to(self.stored, (*self.stored.shape[:2], 3)))


@dataclass(frozen=True)
class Album:
    """One split of one client. ``labels`` are all -1 where records have no class.

    ``fetch`` gives None for a record that holds no picture.
    """

    labels: Ints
    fetch: Callable[[Sequence[int]], list[Preview | None]]
    class_names: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)


def fetch_images(
    path: Path, indices: Sequence[int], split: str = "train", client: int | None = None
) -> list[Preview]:
    """Those of these records that exist and hold an image."""
    album = open_album(path, split, client)
    return [each for each in album.fetch([n for n in indices if 0 <= n < len(album)]) if each]


def open_album(path: Path, split: str = "train", client: int | None = None) -> Album:
    """``path`` is that of a `DatasetResult`. To open many albums of it, use `album_of`."""
    return album_of(find_datasets(path)[0], split, client)


def album_of(
    dataset: Dataset, split: str, client: int | None, how: ReadingParams | None = None
) -> Album:
    """With no ``client``: the split at the root or, if there is none, all clients together."""
    if dataset.manifest:
        return _written(readers.open_dataset(dataset.path, split, client))
    shards = [each for each in dataset.shards if each.owner == (split, client)]
    shards = shards or [each for each in dataset.shards if each.split == split and client is None]
    if not shards:
        raise DataError(f"{dataset.path}: has no {owner_text((split, client))}.")
    albums = _unlisted(dataset.root, shards, how or ReadingParams())
    names = {each.label: each.name or str(each.source) for each in dataset.classes}
    return _joined(albums, names or albums[0].class_names)


def album_of_source(source: Source, split: str = "train") -> Album:
    rows = source.rows(split)

    def fetch(indices: Sequence[int]) -> list[Preview | None]:
        chosen = rows[np.array(indices, np.int64)]
        with tempfile.TemporaryDirectory() as scratch:
            payloads = source.store.take(chosen).seekable(Path(scratch), Pool()).read()
        return [_of_payload(source, *pair) for pair in zip(payloads, chosen.tolist(), strict=True)]

    names = {label: each.name for label, each in source.classes.items() if each.name}
    labels = np.full(len(rows), -1) if source.kind == "pairs" else source.labels_of(split)
    return Album(labels, fetch, names)


def _of_payload(source: Source, payload: Any, row: int) -> Preview | None:
    if isinstance(payload, Rejection):
        return None
    if source.kind == "pairs":
        return Preview(payload.image)
    stored = source.pixels.image(payload) if source.pixels else payload
    return Preview(stored, int(source.labels[row]))


def _written(dataset: readers.Dataset[Any]) -> Album:
    def one(index: int) -> Preview | None:
        if isinstance(dataset, readers.EncodedImages):
            return Preview(dataset.encoded(index), int(dataset.labels[index]))
        if not isinstance(dataset, readers.Arrays):
            return _of_example(dataset.encoded(index))
        image, label = dataset[index]
        if image.dtype != np.uint8:  # a worker pickle's, which are normalised
            planes = np.frombuffer(restore(image.transpose(2, 0, 1).tobytes()), np.uint8)
            image = planes.reshape(3, *image.shape[:2]).transpose(1, 2, 0)
        return Preview(image, label)

    return Album(dataset.labels, lambda indices: list(map(one, indices)), dataset.class_names)


def _of_example(data: bytes) -> Preview | None:
    """A raw square image with its mask, or else the first feature that is an image file."""
    features = decode_example(data)
    held = {k: f.values[0] for k, f in features.items() if f.kind == "bytes_list" and f.values}
    side = math.isqrt(len(held.get("mask", b"")))
    if side and (len(held.get("image", b"")), len(held["mask"])) == (3 * side**2, side**2):
        image, mask = (np.frombuffer(held[key], np.uint8) for key in ("image", "mask"))
        return Preview(image.reshape(side, side, 3), None, mask.reshape(side, side))
    return next((Preview(value) for value in held.values() if image_type(value)), None)


def _unlisted(root: Path, shards: Sequence[Shard], how: ReadingParams) -> list[Album]:
    kind, names, pool = shards[0].format, [shard.name for shard in shards], Pool()
    if kind in ("array", "pickle"):
        paths = [root / n if kind == "pickle" else (root / n).parent for n in names]
        return [_written(readers.open_dataset(path, shards[0].split)) for path in paths]
    if kind == "recordio":
        return [album_of_source(open_recordio(root / name, pool, how.layout)) for name in names]
    keys = (how.image_key, how.label_key)
    if kind == "folder":
        label_of = {n: label for s in shards for n, label in zip(s.members, s.labels, strict=True)}
        files = LooseFiles(list_files(root, list(label_of), []))
        labels = np.array([label_of[name] for name in files.listing.names])
        splits = {"train": range(len(labels))}
        source = Source(path=root, kind="folder", store=files, labels=labels, splits=splits)
    elif kind == "webdataset":
        source = webdataset.read_shards(root, root, {"train": names}, pool, *keys)
    else:
        source = tfrecord.read_shards(root, root, {"train": names}, pool, Keys.of(*keys))
        if not len(source):
            return [_unlabelled(root / name) for name in names]
    return [album_of_source(source)]


def _unlabelled(path: Path) -> Album:
    def records() -> Iterator[bytes]:
        with open_window(path, compression_of(read_head(path))) as window:
            yield from (record.data for record in located_records(window) if not record.fault)

    def fetch(indices: Sequence[int]) -> list[Preview | None]:
        wanted, numbered = set(indices), zip(range(max(indices) + 1), records(), strict=False)
        with located(path):
            held = {n: _of_example(data) for n, data in numbered if n in wanted}
        return [held[n] for n in indices]

    return Album(np.full(sum(1 for _ in records()), -1), fetch)


def _joined(albums: Sequence[Album], names: Mapping[int, str]) -> Album:
    def fetch(indices: Sequence[int]) -> list[Preview | None]:
        held: dict[int, Preview | None] = {}
        first = 0
        for album in albums:
            if own := [n for n in indices if first <= n < first + len(album)]:
                held.update(zip(own, album.fetch([n - first for n in own]), strict=True))
            first += len(album)
        return [held[n] for n in indices]

    return Album(np.concatenate([album.labels for album in albums]), fetch, names)
