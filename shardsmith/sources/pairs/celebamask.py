"""CelebAMask-HQ's layout: a picture for each part of a face, and a table of CelebA's splits."""

import bisect
import dataclasses
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from shardsmith.core.errors import DataError
from shardsmith.core.source import Source
from shardsmith.core.text import read_lines
from shardsmith.sources.files.series import SPLITS
from shardsmith.sources.files.walk import descend

IMAGES = "CelebA-HQ-img"
MASKS = "CelebAMask-HQ-mask-anno"
MAPPING = "CelebA-HQ-to-CelebA-mapping.txt"
SPLIT_COLUMN = "split"

_PART = re.compile(r"([0-9]{5})_([a-z_]+)")
# Where validation and test begin among CelebA's own indexes.
_SPLIT_STARTS = (162771, 182638)


def find_root(path: Path) -> Path | None:
    return descend(path, lambda _, found: {IMAGES, MASKS} <= set(found.folders))


def holds_parts(masks: Path) -> bool:
    """By content, so that a renamed or linked folder is the same source."""
    return any(_PART.fullmatch(each.stem) for each in masks.glob("*/[0-9]*_skin.*"))


def match_parts(images: list[str], masks: list[str]) -> list[list[int] | str]:
    parts: defaultdict[int | None, list[int]] = defaultdict(list)
    for row, name in enumerate(masks):
        if found := _PART.fullmatch(PurePosixPath(name).stem):
            parts[int(found[1])].append(row)
    return [parts[_id_of(name)] or "has no mask. Add one, or remove the image." for name in images]


def with_official_splits(source: Source) -> Source:
    """Adds the column that says which of CelebA's splits each image is of."""
    images = [source.store.name(row) for row in range(len(source))]
    root = find_root(source.path) or source.path
    places = [root / MAPPING, root.absolute().parent / MAPPING]
    path = next((place for place in places if place.exists()), None)
    if path is None:
        raise DataError(f"{places[0]}: is missing, but official_split needs it. Put it there.")
    original: dict[int | None, int] = {}
    for number, line in read_lines(path):
        cells = re.split(r'[\s,;"]+', line.strip('"'))
        if len(cells) >= 2 and cells[0].isdecimal() and cells[1].isdecimal():
            original[int(cells[0])] = int(cells[1])
        elif original and any(cells):
            raise DataError(f"{path}, line {number}: has {line!r}, but needs idx and orig_idx.")
    if absent := next((name for name in images if _id_of(name) not in original), None):
        raise DataError(f"{path}: has no line for {absent}. Copy it again.")
    splits = [SPLITS[bisect.bisect(_SPLIT_STARTS, original[_id_of(name)])] for name in images]
    return dataclasses.replace(source, columns={SPLIT_COLUMN: splits})


def _id_of(image: str) -> int | None:
    stem = PurePosixPath(image).stem
    return int(stem) if stem.isdecimal() else None
