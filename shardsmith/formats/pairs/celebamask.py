"""CelebAMask-HQ's layout: an image for each part of a face, and a table of CelebA's splits."""

import bisect
import re
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

from shardsmith.core.errors import DataError
from shardsmith.core.index import SPLITS, SampleIndex
from shardsmith.storage.files import exists, is_folder, real_path
from shardsmith.storage.text import Row, folded, read_words, whole_number
from shardsmith.storage.walk import contents, descend

IMAGES = "CelebA-HQ-img"
MASKS = "CelebAMask-HQ-mask-anno"
MAPPING = "CelebA-HQ-to-CelebA-mapping.txt"
NO_MASK = "has no mask. Add one, or remove the image."

_COLUMNS = (folded("idx"), folded("orig_idx"))
_PART = re.compile(r"([0-9]{5})_([a-z_]+)")
_SKIN = re.compile(r"[0-9]{5}_skin\.")
# Where validation and test begin among CelebA's own indexes.
_SPLIT_STARTS = (162771, 182638)


def find_root(path: Path) -> Path | None:
    return descend(path, lambda _, found: {IMAGES, MASKS} <= set(found.folders))


def holds_parts(masks: Path) -> bool:
    """Whether the folder holds CelebAMask-HQ's part masks, whatever it is named."""
    folders = contents(masks).folders if is_folder(masks) else []
    names = (name for each in folders for name in contents(masks / each).files)
    return any(_SKIN.match(name) for name in names)


def match_parts(images: list[str], masks: list[str]) -> list[list[int] | str]:
    """The rows of each image's parts, or the reason that it has no mask."""
    parts: defaultdict[int | None, list[int]] = defaultdict(list)
    for row, name in enumerate(masks):
        if found := _PART.fullmatch(PurePosixPath(name).stem):
            parts[int(found[1])].append(row)

    def match(rows: list[int]) -> list[int] | str:
        counts = Counter(PurePosixPath(masks[row]).stem for row in rows)
        if twice := [stem for stem, count in counts.items() if count > 1]:
            return f"has several files for the part {twice[0]}. Keep one."
        return rows or NO_MASK

    return [match(parts[_id_of(name)]) for name in images]


def official_splits(source: SampleIndex) -> list[str]:
    """Which of CelebA's splits each row's image is of."""
    images = [source.name(row) for row in range(len(source))]
    root = find_root(source.path) or source.path
    places = [root / MAPPING, real_path(root).parent / MAPPING]
    path = next((place for place in places if exists(place)), None)
    if path is None:
        raise DataError(f"{places[0]}: is missing, but official_split needs it. Put it there.")
    original = _original_indexes(path)
    if absent := next((name for name in images if _id_of(name) not in original), None):
        raise DataError(f"{path}: has no line for {absent}. Copy it again.")
    return [SPLITS[bisect.bisect(_SPLIT_STARTS, original[_id_of(name)])] for name in images]


def _original_indexes(path: Path) -> dict[int | None, int]:
    """Each image's index in CelebA."""
    places, rows = _body(read_words(path))
    original: dict[int | None, int] = {}
    for line, cells in rows:
        own, index = (whole_number(cells[at]) if at < len(cells) else None for at in places)
        if own is None or index is None or original.setdefault(own, index) != index:
            raise DataError(
                f"{path}, line {line}: has {' '.join(cells)}, but needs a new idx and its "
                "orig_idx, as whole numbers. Copy the file again."
            )
    return original


def _body(rows: list[Row]) -> tuple[list[int], list[Row]]:
    """Where idx and orig_idx are, and the rows below any titles and header."""
    for place, row in enumerate(rows):
        if set(_COLUMNS) <= set(titles := list(map(folded, row.cells))):
            return [titles.index(title) for title in _COLUMNS], rows[place + 1 :]
        if whole_number(row.cells[0]) is not None:
            return [0, 1], rows[place:]
    return [], []


def _id_of(image: str) -> int | None:
    stem = PurePosixPath(image).stem
    return int(stem) if stem.isdecimal() else None
