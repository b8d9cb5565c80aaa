"""Choose evenly spaced images, and save them under names that hold nobody's text."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from shardsmith.checks.images import Album, Preview
from shardsmith.core.errors import UsageError, inline
from shardsmith.core.saving import save_file
from shardsmith.images.decode import encode_png
from shardsmith.images.sniff import image_type

T = TypeVar("T")

_FETCHED_AT_ONCE = 64


@dataclass(frozen=True)
class Sampled(Generic[T]):
    split: str
    index: int
    value: T


def sampled(
    albums: Mapping[str, Album], count: int, keep: Callable[[Preview], T]
) -> list[Sampled[T]]:
    """What ``keep`` makes of at most ``count`` images, spread over the splits end to end."""
    total, first = sum(map(len, albums.values())), 0
    places, found = np.arange(min(count, total)) * total // max(min(count, total), 1), []
    for split, album in albums.items():
        own = (places[(places >= first) & (places < first + len(album))] - first).tolist()
        for start in range(0, len(own), _FETCHED_AT_ONCE):
            some = own[start : start + _FETCHED_AT_ONCE]
            pairs = zip(some, album.fetch(some), strict=True)
            found += [Sampled(split, index, keep(image)) for index, image in pairs if image]
        first += len(album)
    return found


def save_images(datasets: Sequence[Sequence[Sampled[Preview]]], folder: Path) -> list[list[Path]]:
    """The files of each dataset. If any name is taken, nothing is written."""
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
    """A stored file as it is; pixels as PNG."""
    image, split = each.value, "".join(filter(str.isalnum, each.split))
    label = "" if image.label is None else f"_label{image.label}"
    stem = f"{prefix}{split}_{each.index:06d}{label}"
    if isinstance(image.stored, bytes):
        yield f"{stem}.{image_type(image.stored) or 'bin'}", image.stored
    else:
        yield f"{stem}.png", encode_png(image.image)
    if image.mask is not None:
        yield f"{stem}_mask.png", encode_png(image.mask)
