"""Pair each image with its mask."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import boundaries
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.index import Skipped, Source
from shardsmith.core.progress import counted, log
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.store import PairFiles
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import Listing, nothing_found, require_folder, walk

# The masks of an image, as rows of the mask listing, or the reason that it has none.
Match = list[int] | str


def open_pairs(path: Path, masks: Path | None) -> Source:
    """Rows are sorted by the image's relative path. ``masks`` is None for CelebAMask-HQ's root."""
    require_folder(path, "a folder of images")
    image_folder, mask_folder = folders_of(path, masks)
    images, found = _images(image_folder, mask_folder), _images(mask_folder, image_folder)
    match = celebamask.match_parts if celebamask.holds_parts(mask_folder) else _match_by_name
    matches = _refusing_twins(images.names, match(images.names, found.names))
    paired = {row: each for row, each in enumerate(matches) if isinstance(each, list)}
    if not paired:
        raise DataError(
            f"{mask_folder}: no mask pairs with an image of {image_folder}. A mask needs its "
            f"image's name, but the first are {found.names[0]} and {images.names[0]}."
        )
    used = np.array([mask for each in paired.values() for mask in each])
    if len(spare := np.setdiff1d(np.arange(len(found.names)), used)):
        unused = counted(len(spare), "mask is", "masks are")
        log.warning(
            "%s: %s paired with no image, such as %s.", mask_folder, unused, found.names[spare[0]]
        )
    store = PairFiles(
        LooseFiles(images.take(np.array(list(paired)))),
        LooseFiles(found.take(used)),
        boundaries([len(each) for each in paired.values()]),
    )
    unpaired = [
        Skipped(name, each)
        for name, each in zip(images.names, matches, strict=True)
        if isinstance(each, str)
    ]
    rejected = [*images.rejected, *found.rejected, *unpaired]
    labels = np.zeros(len(paired), np.uint8)
    return Source(
        path=path,
        kind="pairs",
        store=store,
        labels=labels,
        splits={"train": range(len(paired))},
        rejected=rejected,
    )


def folders_of(path: Path, masks: Path | None) -> tuple[Path, Path]:
    """The folders of the images and of the masks."""
    if root := celebamask.find_root(path):
        return root / celebamask.IMAGES, masks or root / celebamask.MASKS
    if masks is None:
        if (path / "images").is_dir() and (path / "masks").is_dir():
            return path / "images", path / "masks"
        raise UsageError(f"masks is missing. Give the folder of masks for the images in {path}.")
    return path, masks


def _images(folder: Path, other: Path) -> Listing:
    """Sorted by relative path, without ``other`` if that lies inside."""
    require_folder(folder, "a folder of images")
    here, there = folder.resolve(), other.resolve()
    if here == there:
        raise UsageError(f"{folder}: is given for both images and masks. They need a folder each.")
    inside = f"{there.relative_to(here).as_posix()}/" if there.is_relative_to(here) else "/"
    listing = walk(folder, is_image_name)
    rows = [row for row, name in enumerate(listing.names) if not name.startswith(inside)]
    if not rows:
        raise nothing_found(folder, "images")
    rejected = tuple(each for each in listing.rejected if not each.item.startswith(inside))
    return listing.take(np.array(sorted(rows, key=listing.names.__getitem__)), rejected)


def _bare(name: str) -> str:
    return name.rpartition(".")[0]


def _stem(name: str) -> str:
    return _bare(name).rpartition("/")[2]


def _grouped(names: list[str], key: Callable[[str], str]) -> defaultdict[str, list[int]]:
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        groups[key(name)].append(row)
    return groups


def _match_by_name(images: list[str], masks: list[str]) -> list[Match]:
    """By relative path less the extension, or else by a stem that is unique on both sides."""
    by_path, by_stem = _grouped(masks, _bare), _grouped(masks, _stem)
    namesakes = _grouped(images, _stem)

    def match(name: str) -> Match:
        rows = by_path[_bare(name)] or by_stem[_stem(name)]
        if len(rows) > 1:
            return f"fits several masks: {inline([masks[row] for row in rows])}. Keep one."
        if not rows:
            return celebamask.NO_MASK
        if not by_path[_bare(name)] and len(namesakes[_stem(name)]) > 1:
            return "has no mask at its path, and other images have its name. Give it one there."
        return rows

    return [match(name) for name in images]


def _refusing_twins(images: list[str], matches: list[Match]) -> list[Match]:
    """a.jpg and a.png cannot both be the image of one mask."""
    twins = _grouped(images, _bare)
    return [
        each
        if len(rows := twins[_bare(name)]) == 1
        else f"shares its stem: {inline([images[row] for row in rows])}. Keep one."
        for name, each in zip(images, matches, strict=True)
    ]
