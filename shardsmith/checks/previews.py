"""A few images of any dataset or source, to measure, to show or to save."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from shardsmith.checks.findings import PairedSample
from shardsmith.core.arrays import Ints, Pixels, boundaries
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.index import RawPixels, Rejection, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.saving import save_file
from shardsmith.formats.base import Format, ShardSet, ShardSource
from shardsmith.formats.dataset import scan_options
from shardsmith.formats.pairs.record import pair_pixels
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import IMAGE_CONTENTS, ScanOptions, Shard, owner_text
from shardsmith.images.decode import decode_as_seen, encode_png
from shardsmith.images.sniff import image_type
from shardsmith.storage.content import readable

T = TypeVar("T")

_FETCHED_AT_ONCE = 64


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
            return np.asarray(decode_as_seen(self.stored))
        return np.ascontiguousarray(np.broadcast_to(self.stored, (*self.stored.shape[:2], 3)))


# From indices to their previews, with None for a record that holds no image.
Fetch = Callable[[Sequence[int]], list[Preview | None]]


@dataclass(frozen=True)
class Previews:
    """The records of one split of one client. ``labels`` are all -1 where they have no class."""

    labels: Ints
    fetch: Fetch

    def __len__(self) -> int:
        return len(self.labels)


def previews_of(
    dataset: ShardSet, split: str, client: int | None, params: ReadParams | None = None
) -> Previews:
    """Open a split for viewing. With no ``client``: that at the root, or else all clients."""
    if dataset.source is not None:
        return _of_source(dataset.format, dataset.source, dataset.source.rows(split))
    shards = [each for each in dataset.shards if each.owner == (split, client)]
    shards = shards or [each for each in dataset.shards if each.split == split and client is None]
    if not shards:
        raise DataError(f"{dataset.path}: has no {owner_text((split, client))}.")
    source = _opened(dataset, shards, params)
    return Previews(source.labels, functools.partial(fetch_rows, dataset.format, source))


def _of_source(kind: Format, source: Source, rows: Ints) -> Previews:
    labels = source.labels[rows] if kind.content == "classification" else np.full(len(rows), -1)
    return Previews(labels, lambda some: fetch_rows(kind, source, rows[list(some)].tolist()))


def preview_of(dataset: ShardSet, sample: PairedSample, params: ReadParams) -> Preview | None:
    """The sample that a validation of ``dataset`` has named."""
    first = 0
    for shard in dataset.shards:
        if shard.split == sample.split and sample.file in shard.names:
            row = shard.members.index(sample.file) if shard.members else sample.row
            if dataset.source is not None:
                return fetch_rows(dataset.format, dataset.source, [first + row])[0]
            return fetch_rows(dataset.format, _opened(dataset, [shard], params), [row])[0]
        first += shard.records or 0
    return None


def fetch_from_shards(
    dataset: ShardSet, shards: Sequence[Shard], params: ReadParams, indices: Sequence[int]
) -> list[Preview | None]:
    """A preview of each record at ``indices`` of ``shards``. Opens only shards that hold one."""
    bounds = boundaries([shard.records or 0 for shard in shards])
    holder = np.searchsorted(bounds, indices, "right") - 1
    used, place = np.unique(holder, return_inverse=True)
    rows = boundaries(np.diff(bounds)[used])[place] + indices - bounds[holder]
    source = _opened(dataset, [shards[number] for number in used], params)
    if len(source) != np.diff(bounds)[used].sum():
        raise DataError(f"{dataset.path}: has damaged shards. Run `shardsmith validate` on it.")
    return fetch_rows(dataset.format, source, rows.tolist())


def fetch_rows(kind: Format, source: Source, rows: Sequence[int]) -> list[Preview | None]:
    """A preview of each of these rows of ``source``, which the format ``kind`` opened."""
    with readable(source.store.take(np.array(rows, np.int64)), Pool()) as (store, _):
        payloads = store.read()
    labels = source.labels[list(rows)].tolist()
    preview = functools.partial(_preview, kind, source.pixels, _has_fields(source))
    return list(map(preview, payloads, labels))


def image_reader(kind: Format, source: Source) -> Callable[[Any], bytes | Pixels | None]:
    """From a payload of ``source`` to its image file or pixels. It can be sent to a worker."""
    return functools.partial(_stored, kind, source.pixels, _has_fields(source))


def _opened(dataset: ShardSet, shards: Sequence[Shard], params: ReadParams | None) -> ShardSource:
    options = scan_options(dataset, params)
    return dataset.format.open_shards(dataset.root, shards, options, Pool(), hashes=False)


def _has_fields(source: Source) -> bool:
    return isinstance(source, ShardSource) and source.content not in IMAGE_CONTENTS


def _stored(
    kind: Format, pixels: RawPixels | None, has_fields: bool, payload: Any
) -> bytes | Pixels | None:
    preview = _preview(kind, pixels, has_fields, payload, -1)
    return preview.stored if preview else None


def _preview(
    kind: Format, pixels: RawPixels | None, has_fields: bool, payload: Any, label: int
) -> Preview | None:
    if isinstance(payload, Rejection):
        return None
    if kind.content != "classification":
        return Preview(kind.image_of(payload, ScanOptions()))
    if has_fields:
        return _of_fields(kind.fields_of(payload))
    return Preview(pixels.image(payload) if pixels else payload, label if label >= 0 else None)


def _of_fields(fields: Mapping[str, Any]) -> Preview | None:
    """An image with its mask, or else the first field that is an image file."""
    held = {name: each[0] for name, each in fields.items() if isinstance(each, list) and each}
    with contextlib.suppress(DataError):
        image, mask = pair_pixels(fields)
        return Preview(image, None, mask)
    return next((Preview(value) for value in held.values() if image_type(value)), None)


@dataclass(frozen=True)
class Sampled(Generic[T]):
    split: str
    index: int
    value: T


def sampled(
    splits: Mapping[str, tuple[int, Fetch]], count: int, keep: Callable[[Preview], T]
) -> list[Sampled[T]]:
    """What ``keep`` makes of at most ``count`` images, evenly spaced over splits of these sizes."""
    total, first = sum(size for size, _ in splits.values()), 0
    places, found = np.arange(min(count, total)) * total // max(min(count, total), 1), []
    for split, (size, fetch) in splits.items():
        own = (places[(places >= first) & (places < first + size)] - first).tolist()
        for start in range(0, len(own), _FETCHED_AT_ONCE):
            some = own[start : start + _FETCHED_AT_ONCE]
            pairs = zip(some, fetch(some), strict=True)
            found += [Sampled(split, index, keep(image)) for index, image in pairs if image]
        first += size
    return found


def save_images(datasets: Sequence[Sequence[Sampled[Preview]]], folder: Path) -> list[list[Path]]:
    """Save each dataset's images, and return their files. If any name is taken, saves nothing."""
    prefixes = [f"dataset{n}_" * (len(datasets) > 1) for n in range(len(datasets))]
    files = [
        {folder / name: data for each in images for name, data in _files(prefix, each)}
        for prefix, images in zip(prefixes, datasets, strict=True)
    ]
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file. Name a folder to extract to.")
    if taken := [path.name for each in files for path in each if os.path.lexists(path)]:
        raise UsageError(f"{folder}: already has {inline(taken, 3)}. Name another folder.")
    for path, data in (pair for each in files for pair in each.items()):
        save_file(path, data)
    return [list(each) for each in files]


def _files(prefix: str, each: Sampled[Preview]) -> Iterator[tuple[str, bytes]]:
    """A stored file as it is, and pixels as PNG, under names that hold nobody's text."""
    image, split = each.value, "".join(filter(str.isalnum, each.split))
    label = "" if image.label is None else f"_label{image.label}"
    stem = f"{prefix}{split}_{each.index:06d}{label}"
    if isinstance(image.stored, bytes):
        yield f"{stem}.{image_type(image.stored) or 'bin'}", image.stored
    else:
        yield f"{stem}.png", encode_png(image.image)
    if image.mask is not None:
        yield f"{stem}_mask.png", encode_png(image.mask)
