"""Pair each image with its mask."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.index import Skipped
from shardsmith.core.progress import log
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.layout import (
    Folders,
    PairLayout,
)
from shardsmith.images.sniff import (
    IMAGE_EXTENSIONS,
    is_image_name,
    why_unreadable,
)
from shardsmith.storage.files import real_path
from shardsmith.storage.walk import (
    nothing_found,
    read_tree,
    require_folder,
)

# The masks of an image, as rows of the mask listing, or the reason that it has none.
Match = list[int] | str


@dataclass
class Pairing:
    """What has been found so far. Each image has its masks' names, or the reason for none."""

    masks_of: dict[str, list[str] | str] = field(default_factory=dict)
    spare_masks: list[str] = field(default_factory=list)
    rejected: list[Skipped] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)


def pair_folders(
    layout: PairLayout, folders: Folders, extensions: frozenset[str], pairing: Pairing
) -> None:
    if folders.masks is None:
        warn_of_unlabelled(layout.images / folders.images)
        return
    image_folder, mask_folder = layout.images / folders.images, layout.masks / folders.masks
    is_shared = real_path(image_folder) == real_path(mask_folder)
    if is_shared and not layout.mask_suffix:
        raise UsageError(
            f"{image_folder}: is given for both images and masks. They need a folder each, "
            "or a mask_suffix."
        )
    images = _files(layout.images, folders.images, mask_folder, extensions, pairing.rejected)
    masks = _files(layout.masks, folders.masks, image_folder, extensions, pairing.rejected)
    mask_ids = _ids(masks, folders.masks, layout.mask_suffix, mask_folder)
    images = [name for name in images if not (is_shared and name in mask_ids)]
    image_ids = _ids(images, folders.images, layout.image_suffix, image_folder)
    images, masks = list(image_ids), list(mask_ids)
    if layout.has_parts:
        matches = celebamask.match_parts(images, masks)
    else:
        matches = _match(list(image_ids.values()), list(mask_ids.values()), masks)
    if not _any_paired(matches) and not (layout.has_parts or layout.mask_suffix):
        matches = _match_without_suffixes(list(image_ids.values()), masks, folders.masks)
    if not _any_paired(matches):
        raise DataError(
            f"{mask_folder}: no mask pairs with an image of {image_folder}. The first are "
            f"{masks[0]} and {images[0]}. Give them one name, or say what follows the id in each "
            "with --image-suffix and --mask-suffix."
        )
    twins = grouped(list(image_ids.values()), str)
    for (name, key), match in zip(image_ids.items(), matches, strict=True):
        pairing.masks_of[name] = match if isinstance(match, str) else [masks[n] for n in match]
        if len(twins[key]) > 1:  # a.jpg and a.png cannot both be the image of one mask
            names = inline([images[row] for row in twins[key]])
            pairing.masks_of[name] = f"shares its stem: {names}. Keep one."
    used = {row for match in matches if isinstance(match, list) for row in match}
    pairing.spare_masks += [name for row, name in enumerate(masks) if row not in used]


def _files(
    root: Path, top: str, other: Path, extensions: frozenset[str], rejected: list[Skipped]
) -> list[str]:
    """The sorted image files below ``root / top``, without the folder ``other`` if it is inside."""
    require_folder(root / top, "a folder of images")
    here, there = real_path(root / top), real_path(other)
    inside = (f"{Path(top, there.relative_to(here))}/",) if here in there.parents else ()
    tree = read_tree(root.absolute(), lambda name: is_image_name(name, extensions), top)
    folders = [each for each in tree.walk() if not f"{each.path}/".startswith(inside)]
    for each in folders:
        unreadable = [Skipped(name, why) for name in each.others if (why := why_unreadable(name))]
        rejected += [*each.rejected, *(unreadable if extensions is IMAGE_EXTENSIONS else ())]
    if names := sorted(name for each in folders for name in each.wanted):
        return names
    if rejected:
        raise DataError(f"{root / rejected[-1].item}: {rejected[-1].reason}")
    raise nothing_found(root / top, "images")


def _ids(names: list[str], top: str, suffix: str, folder: Path) -> dict[str, str]:
    """Of the files that end in ``suffix``: the path below ``top``, less that and the extension."""
    ids = {}
    for name in names:
        below = name.removeprefix(f"{top}/")
        if ending := next(
            (e for e in (without_extension(below), below) if e.endswith(suffix)), None
        ):
            ids[name] = ending.removesuffix(suffix)
    if not ids:
        raise DataError(
            f"{folder}: holds no image whose name ends in {suffix!r}. Correct the suffix."
        )
    return ids


def without_extension(name: str) -> str:
    return name.rpartition(".")[0]


def last_part(path: str) -> str:
    return path.rpartition("/")[2]


def grouped(keys: list[str], part: Callable[[str], str]) -> defaultdict[str, list[int]]:
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        groups[part(key)].append(row)
    return groups


def _any_paired(matches: list[Match]) -> bool:
    return any(isinstance(each, list) for each in matches)


def _match(images: list[str], masks: list[str], mask_names: list[str]) -> list[Match]:
    """Pair each image with its mask.

    They match by the whole id, or else by a last part that is unique on both sides.
    """
    by_path, by_stem = grouped(masks, str), grouped(masks, last_part)
    namesakes = grouped(images, last_part)

    def match(key: str) -> Match:
        rows = by_path[key] or by_stem[last_part(key)]
        if len(rows) > 1:
            return f"fits several masks: {inline([mask_names[row] for row in rows])}. Keep one."
        if not rows:
            return celebamask.NO_MASK
        if not by_path[key] and len(namesakes[last_part(key)]) > 1:
            return "has no mask at its path, and other images have its name. Give it one there."
        return rows

    return [match(key) for key in images]


def _match_without_suffixes(images: list[str], mask_names: list[str], top: str) -> list[Match]:
    """Drop what all names of each side end in. No matches, unless all files pair one to one."""
    masks = [without_extension(name.removeprefix(f"{top}/")) for name in mask_names]
    if len(images) != len(masks):
        return []
    if len(images) == 1:
        shared = _common_start([last_part(images[0]), last_part(masks[0])])
        is_whole = not any(last_part(e[0])[len(shared) :][:1].isalnum() for e in (images, masks))
        return [[0]] if shared and (is_whole or shared[-1] in "_-. ") else []
    matches = _match(_without_ending(images), _without_ending(masks), mask_names)
    paired = {each[0] for each in matches if isinstance(each, list)}
    return matches if len(paired) == len(images) else []


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 - these are no paths


def _without_ending(keys: list[str]) -> list[str]:
    length = len(_common_start([last_part(key)[::-1] for key in keys]))
    return [key[: len(key) - length] for key in keys]


def warn_of_unlabelled(place: Path | str) -> None:
    log.warning("%s: has no labelled masks, so it is left out.", place)
