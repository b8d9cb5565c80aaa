"""Strips of thumbnails: by client if there are clients, else by class, else by split."""

import base64
import contextlib
import dataclasses
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image, ImageColor

from shardsmith.checks.findings import DatasetResult
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.previews import Preview, Previews, previews_of
from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import ShardsmithError
from shardsmith.formats.base import ShardSet
from shardsmith.formats.scan import Owner
from shardsmith.report.class_counts import ClassNames
from shardsmith.report.words import CLASS, CLIENT, SPLIT, Noun, clipped

T = TypeVar("T")

_STRIPS, _EACH, _SIDE, _MASKED_SIDE = 10, 6, 128, 192
_EXTERNAL_SHARDS = 4  # to find a few images, a whole ImageNet need not be indexed
# Okabe and Ito's colours, then Paul Tol's, chosen by them to stay apart for colour-blind eyes.
MASK_COLOURS = (
    *("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7"),
    *("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#117733", "#ddcc77"),
    *("#cc6677", "#88ccee", "#bbcc33", "#ffaabb", "#dddddd"),
)
_FILL_OPACITY = 140


@dataclass(frozen=True)
class Thumbnail:
    image: str
    overlay: str
    caption: str
    description: str


@dataclass(frozen=True)
class Gallery:
    """Sample images. ``legend`` is the name and colour of each class that the masks show."""

    noun: Noun
    strips: list[tuple[str, list[Thumbnail]]]
    legend: list[tuple[str, str]]


@dataclass(frozen=True)
class _Strip:
    noun: Noun
    name: str
    client: int | None
    previews: Previews
    rows: Sequence[int]


def gallery_of(
    dataset: ShardSet,
    result: DatasetResult,
    names: ClassNames,
    clients: Mapping[str, str],
    how: ReadingParams,
    room: int,
) -> Gallery | None:
    """As many strips as fit in ``room`` bytes. What cannot be read is left to the findings.

    ``clients`` gives the name to show for a client's number.
    """
    noun, strips, colours = SPLIT, [], dict[int, str]()
    for strip in _strips(dataset, result, names, how):
        shown = [_thumbnail(each, strip, names, colours) for each in _images(strip)]
        room -= sum(len(each.image) + len(each.overlay) for each in shown)
        if room < 0:
            break
        if shown:
            noun = strip.noun
            name = clients.get(strip.name, strip.name) if noun == CLIENT else strip.name
            strips.append((noun.named(name), shown))
    legend = [(CLASS.named(names.name(None, value)), colours[value]) for value in sorted(colours)]
    return Gallery(noun, strips, legend) if strips else None


def _strips(
    dataset: ShardSet, result: DatasetResult, names: ClassNames, how: ReadingParams
) -> Iterator[_Strip]:
    clients = _spread(sorted(result.client_sizes), _STRIPS)
    owners: list[Owner] = [("train", client) for client in clients]
    splits = sorted(result.records, key=lambda split: split != "train")
    for split, client in owners or [(split, None) for split in splits]:
        with contextlib.suppress(ShardsmithError, OSError):
            previews = previews_of(_trimmed(dataset, split, client), split, client, how)
            labels = np.unique(previews.labels[previews.labels >= 0]).tolist()
            if client is not None:  # in label order, so that the strip shows the client's mix
                rows = np.argsort(previews.labels, kind="stable").tolist()
                yield _Strip(CLIENT, str(client), client, previews, rows)
            elif not labels:
                yield _Strip(SPLIT, split, None, previews, range(len(previews)))
            else:
                for label in _spread(labels, _STRIPS):
                    rows = np.flatnonzero(previews.labels == label).tolist()
                    yield _Strip(names.noun, names.name(None, label), None, previews, rows)
                return


def _trimmed(dataset: ShardSet, split: str, client: int | None) -> ShardSet:
    if dataset.manifest or dataset.format.name == "folder":
        return dataset
    shards = [each for each in dataset.shards if each.owner == (split, client)]
    return dataclasses.replace(dataset, shards=_spread(shards, _EXTERNAL_SHARDS) or dataset.shards)


def _spread(items: Sequence[T], at_most: int) -> list[T]:
    count = min(len(items), at_most)
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


def _images(strip: _Strip) -> list[Preview]:
    """Return a few of the strip's images, leaving out those that do not decode."""
    found = []
    with contextlib.suppress(ShardsmithError, OSError):
        for image in strip.previews.fetch(_spread(strip.rows, _EACH)) if strip.rows else []:
            with contextlib.suppress(ShardsmithError):
                found += [image] if image and image.image.size else []
    return found


def _thumbnail(
    image: Preview, strip: _Strip, names: ClassNames, colours: dict[int, str]
) -> Thumbnail:
    """Draw one thumbnail, and add a colour to ``colours`` for each new value of its mask."""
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


def image_uri(pixels: Pixels, side: int) -> str:
    """A new JPEG, so that none of the stored image's metadata reaches the page."""
    image = Image.fromarray(np.ascontiguousarray(pixels)).convert("RGB")
    small = image.resize(_fitted(image, side), Image.Resampling.LANCZOS)
    return _uri(small, "jpeg", quality=82, optimize=True)


def overlay_uri(mask: Pixels, colours: Mapping[int, str], side: int) -> str:
    """Each region tinted, with a solid edge. Values without a colour stay clear."""
    image = Image.fromarray(np.ascontiguousarray(mask))
    scale = side / max(image.size)  # also upward, so that edges stay thin
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    values = np.asarray(image.resize(size, Image.Resampling.NEAREST))
    table = np.zeros((256, 4), np.uint8)
    for value, colour in colours.items():
        table[value] = (*ImageColor.getrgb(colour), _FILL_OPACITY)
    overlay, padded = table[values], np.pad(values, 1, "edge")
    beside = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    overlay[(np.stack(beside) != values).any(axis=0) & (overlay[..., 3] > 0), 3] = 255
    return _uri(Image.fromarray(overlay), "png")


def _fitted(image: Image.Image, side: int) -> tuple[int, int]:
    scale = min(side / max(image.size), 1)
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def _uri(image: Image.Image, kind: str, **settings: int) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, **settings)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
