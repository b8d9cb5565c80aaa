"""Strips of thumbnails: by client if there are clients, else by class, else by split."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from shardsmith.checks.dataset import Dataset, Owner
from shardsmith.checks.findings import DatasetResult
from shardsmith.checks.images import Album, Preview, album_of
from shardsmith.checks.params import ReadingParams
from shardsmith.core.errors import ShardsmithError
from shardsmith.report.holdings import ClassNames
from shardsmith.report.thumbnails import MASK_COLOURS, image_uri, overlay_uri
from shardsmith.report.words import CLASS, CLIENT, SPLIT, Noun, clipped

T = TypeVar("T")

_STRIPS, _EACH, _SIDE, _MASKED_SIDE = 10, 6, 128, 192
_FOREIGN_SHARDS = 4  # to find a few images, a whole ImageNet need not be indexed


@dataclass(frozen=True)
class Thumbnail:
    image: str
    overlay: str
    caption: str
    description: str


@dataclass(frozen=True)
class Gallery:
    """``legend`` is the name and colour of each class that the masks show."""

    noun: Noun
    strips: list[tuple[str, list[Thumbnail]]]
    legend: list[tuple[str, str]]


@dataclass(frozen=True)
class _Strip:
    noun: Noun
    name: str
    client: int | None
    album: Album
    rows: Sequence[int]


def gallery_of(
    dataset: Dataset, result: DatasetResult, names: ClassNames, how: ReadingParams, room: int
) -> Gallery | None:
    """As many strips as fit in ``room`` bytes. What cannot be read is left to the findings."""
    noun, strips, colours = SPLIT, [], dict[int, str]()
    for strip in _strips(dataset, result, names, how):
        shown = [_thumbnail(each, strip, names, colours) for each in _images(strip)]
        room -= sum(len(each.image) + len(each.overlay) for each in shown)
        if room < 0:
            break
        if shown:
            noun = strip.noun
            strips.append((noun.named(strip.name), shown))
    legend = [(CLASS.named(names.name(None, value)), colours[value]) for value in sorted(colours)]
    return Gallery(noun, strips, legend) if strips else None


def _strips(
    dataset: Dataset, result: DatasetResult, names: ClassNames, how: ReadingParams
) -> Iterator[_Strip]:
    clients = _spread(sorted(result.client_sizes), _STRIPS)
    owners: list[Owner] = [("train", client) for client in clients]
    splits = sorted(result.records, key=lambda split: split != "train")
    for split, client in owners or [(split, None) for split in splits]:
        with contextlib.suppress(ShardsmithError, OSError):
            album = album_of(_trimmed(dataset, split, client), split, client, how)
            labels = np.unique(album.labels[album.labels >= 0]).tolist()
            if client is not None:  # in label order, so that the strip shows the client's mix
                rows = np.argsort(album.labels, kind="stable").tolist()
                yield _Strip(CLIENT, str(client), client, album, rows)
            elif not labels:
                yield _Strip(SPLIT, split, None, album, range(len(album)))
            else:
                for label in _spread(labels, _STRIPS):
                    rows = np.flatnonzero(album.labels == label).tolist()
                    yield _Strip(names.noun, names.name(None, label), None, album, rows)
                return


def _trimmed(dataset: Dataset, split: str, client: int | None) -> Dataset:
    if dataset.manifest or dataset.format == "folder":
        return dataset
    shards = [each for each in dataset.shards if each.owner == (split, client)]
    return dataclasses.replace(dataset, shards=_spread(shards, _FOREIGN_SHARDS) or dataset.shards)


def _spread(items: Sequence[T], at_most: int) -> list[T]:
    count = min(len(items), at_most)
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


def _images(strip: _Strip) -> list[Preview]:
    """Those that decode."""
    found = []
    with contextlib.suppress(ShardsmithError, OSError):
        for image in strip.album.fetch(_spread(strip.rows, _EACH)) if strip.rows else []:
            with contextlib.suppress(ShardsmithError):
                found += [image] if image and image.image.size else []
    return found


def _thumbnail(
    image: Preview, strip: _Strip, names: ClassNames, colours: dict[int, str]
) -> Thumbnail:
    """Gives ``colours`` the mask's new values."""
    place = strip.noun.named(strip.name)
    if image.mask is not None:
        values = [value for value in np.unique(image.mask).tolist() if value]
        for value in values:
            colours.setdefault(value, MASK_COLOURS[len(colours) % len(MASK_COLOURS)])
        parts = ", ".join(CLASS.named(names.name(None, value)) for value in values)
        overlay = overlay_uri(image.mask, colours, _MASKED_SIDE)
        described = clipped(f"{place}, mask: {parts or 'only background'}", 240)
        return Thumbnail(image_uri(image.image, _MASKED_SIDE), overlay, "", described)
    uri = image_uri(image.image, _SIDE)
    if strip.client is None or image.label is None:
        return Thumbnail(uri, "", "", place)
    name = names.name(strip.client, image.label)
    return Thumbnail(uri, "", clipped(name, 40), f"{names.noun.named(name)}, on {place}")
