"""Pair each image with its mask, and tell the splits apart."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import boundaries
from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.index import SPLITS, Skipped, Source, consecutive, named_splits
from shardsmith.core.parallel import Pool
from shardsmith.core.params import option
from shardsmith.core.progress import counted, log
from shardsmith.formats.base import Format
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.layout import (
    Folders,
    PairLayout,
    files_beside,
    find_layout,
    is_known_root,
    plain_layout,
    split_lists,
    unread_splits,
)
from shardsmith.formats.pairs.store import PairFiles
from shardsmith.formats.params import ListParams, ReadParams
from shardsmith.formats.scan import ScanOptions
from shardsmith.formats.split_lists import listed_splits
from shardsmith.images.sniff import (
    IMAGE_EXTENSIONS,
    TORCHVISION_EXTENSIONS,
    is_image_name,
    why_unreadable,
)
from shardsmith.storage.files import real_path
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.names import portable
from shardsmith.storage.text import read_lines
from shardsmith.storage.walk import (
    Contents,
    count_files,
    list_files,
    nothing_found,
    read_tree,
    require_folder,
)

# The masks of an image, as rows of the mask listing, or the reason that it has none.
Match = list[int] | str


@dataclass(frozen=True, kw_only=True)
class PairParams(ListParams):
    """Where the masks are, how they are named, and how they are read."""

    masks: Path | None = option(
        None, "the folder of masks", recorded="local", metavar="FOLDER", common=True
    )
    image_suffix: str | None = option(
        None, "what follows the id in an image's name", metavar="TEXT", released=None
    )
    mask_suffix: str | None = option(
        None, "what follows the id in a mask's name, such as _mask", metavar="TEXT", released=None
    )
    levels: str | None = option(
        None,
        "a column's name for each level of the images' folders, from the top, such as split/city",
        released=None,
    )
    exif: Literal["auto", "apply", "ignore"] = option(
        "auto", "turn each file by its own EXIF tag, or none; auto goes by the sizes"
    )
    mask_values: Literal["auto", "keep", "threshold"] = option(
        "auto",
        "keep takes the stored numbers as labels; threshold makes two classes of dark and light",
        released="keep",
    )
    mask_order: Literal["celebamask", "bisenet"] = option(
        "celebamask", "the numbering of CelebAMask-HQ's parts"
    )
    palette: Path | None = option(
        None,
        "for coloured masks: a CSV of label, name, r, g, b",
        recorded="file",
        metavar="FILE",
        common=True,
    )
    official_split: bool = option(False, "split CelebAMask-HQ as CelebA is split")


@dataclass(frozen=True, kw_only=True)
class PairSource(Source):
    """Images with their masks. Within a split, rows are sorted by the image's relative path."""

    store: PairFiles
    layout: PairLayout

    def with_splits(self, split_of_row: Sequence[str]) -> "PairSource":
        """The same pairs, in these splits."""
        order = np.argsort([SPLITS.index(split) for split in split_of_row], kind="stable")
        return replace(
            self,
            store=self.store.take(order),
            splits=consecutive({split: split_of_row.count(split) for split in SPLITS}),
            columns={name: [cells[row] for row in order] for name, cells in self.columns.items()},
        )


@dataclass
class _Pairing:
    """What has been found so far. Each image has its masks' names, or the reason for none."""

    masks_of: dict[str, list[str] | str] = field(default_factory=dict)
    spare_masks: list[str] = field(default_factory=list)
    rejected: list[Skipped] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)


class PairsFormat(Format):
    """Images with masks, only ever a source. It detects just what cannot be folders of classes."""

    name, noun, has_shards = "pairs", "images with masks", False
    content = "segmentation"
    takes_subfolders = True

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        return {"images", "masks"} <= set(found.folders) or is_known_root(found)

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        return open_pairs(path, PairParams())

    def image_of(self, record: Any, options: ScanOptions) -> bytes:
        return bytes(record.image)


def open_pairs(
    path: Path, params: PairParams, *, pooled: bool = False, as_v1: bool = False
) -> PairSource:
    """Index a dataset's root, or a folder of images. If ``pooled``, all of it is for training.

    ``as_v1`` takes two plain folders, only torchvision's extensions, and pools them.
    """
    require_folder(path, "a folder of images")
    layout = _layout(path, params, as_v1)
    pairing = _Pairing()
    extensions = TORCHVISION_EXTENSIONS if as_v1 else IMAGE_EXTENSIONS
    for folders in layout.folders:
        _pair_folders(layout, folders, extensions, pairing)
    if as_v1:
        splits = {"train": sorted(pairing.masks_of)}
    else:
        splits = _folder_splits(pairing)
        if not params.split_lists:
            layout = replace(layout, lists={})
        elif len(splits) == 1 and not (layout.lists or layout.has_parts or pooled):
            tables = files_beside(path, layout)
            layout = replace(layout, lists=split_lists(tables))
            if not layout.lists:
                splits = _tabled_splits(layout, pairing, tables) or splits
        splits = _listed_splits(layout, pairing) if layout.lists else splits
        splits = _labelled(layout, pairing, splits)
        for folder in unread_splits(path, layout):
            log.warning("%s: is not read, since the images are those in %s.", folder, layout.images)
    if pooled:
        splits = {"train": sorted(name for names in splits.values() for name in names)}
    _require_training_split(layout, splits)
    if spare := pairing.spare_masks:
        unused = counted(len(spare), "mask is", "masks are")
        log.warning("%s: %s paired with no image, such as %s.", layout.masks, unused, spare[0])
    return _source(path, layout, pairing, splits)


def _layout(path: Path, params: PairParams, as_v1: bool) -> PairLayout:
    if as_v1:
        layout = plain_layout(path, params.masks)
    else:
        layout = find_layout(path, params.masks, has_suffix=bool(params.mask_suffix))
    return replace(
        layout,
        image_suffix=params.image_suffix or layout.image_suffix,
        mask_suffix=params.mask_suffix or layout.mask_suffix,
        levels=params.levels.split("/") if params.levels else layout.levels,
    )


def _pair_folders(
    layout: PairLayout, folders: Folders, extensions: frozenset[str], pairing: _Pairing
) -> None:
    if folders.masks is None:
        _warn_of_unlabelled(layout.images / folders.images)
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
    twins = _grouped(list(image_ids.values()), str)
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
        if ending := next((e for e in (_bare(below), below) if e.endswith(suffix)), None):
            ids[name] = ending.removesuffix(suffix)
    if not ids:
        raise DataError(
            f"{folder}: holds no image whose name ends in {suffix!r}. Correct the suffix."
        )
    return ids


def _bare(name: str) -> str:
    return name.rpartition(".")[0]


def _last(path: str) -> str:
    return path.rpartition("/")[2]


def _grouped(keys: list[str], part: Callable[[str], str]) -> defaultdict[str, list[int]]:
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
    by_path, by_stem = _grouped(masks, str), _grouped(masks, _last)
    namesakes = _grouped(images, _last)

    def match(key: str) -> Match:
        rows = by_path[key] or by_stem[_last(key)]
        if len(rows) > 1:
            return f"fits several masks: {inline([mask_names[row] for row in rows])}. Keep one."
        if not rows:
            return celebamask.NO_MASK
        if not by_path[key] and len(namesakes[_last(key)]) > 1:
            return "has no mask at its path, and other images have its name. Give it one there."
        return rows

    return [match(key) for key in images]


def _match_without_suffixes(images: list[str], mask_names: list[str], top: str) -> list[Match]:
    """Drop what all names of each side end in. No matches, unless all files pair one to one."""
    masks = [_bare(name.removeprefix(f"{top}/")) for name in mask_names]
    if len(images) != len(masks):
        return []
    if len(images) == 1:
        shared = _common_start([_last(images[0]), _last(masks[0])])
        is_whole = not any(_last(e[0])[len(shared) :][:1].isalnum() for e in (images, masks))
        return [[0]] if shared and (is_whole or shared[-1] in "_-. ") else []
    matches = _match(_without_ending(images), _without_ending(masks), mask_names)
    paired = {each[0] for each in matches if isinstance(each, list)}
    return matches if len(paired) == len(images) else []


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 - these are no paths


def _without_ending(keys: list[str]) -> list[str]:
    length = len(_common_start([_last(key)[::-1] for key in keys]))
    return [key[: len(key) - length] for key in keys]


def _folder_splits(pairing: _Pairing) -> dict[str, list[str]]:
    """The images of each split, by a folder in their own or their masks' paths. "" is none."""
    paths = {
        name: [
            *name.split("/")[:-1],
            *(masks[0].split("/")[:-1] if isinstance(masks, list) else ()),
        ]
        for name, masks in sorted(pairing.masks_of.items())
    }
    split_of = named_splits({folder for path in paths.values() for folder in path})
    found: defaultdict[str, list[str]] = defaultdict(list)
    for name, path in paths.items():
        # One that has no mask is a bad item wherever it is.
        otherwise = "" if isinstance(pairing.masks_of[name], list) else "train"
        found[next((split_of[each] for each in path if each in split_of), otherwise)].append(name)
    if len(found) == 1 or not found.keys() & {"val", "test"}:
        return _named_splits(list(paths))
    return {split: found[split] for split in (*SPLITS, "") if split in found}


def _named_splits(images: list[str]) -> dict[str, list[str]]:
    """The splits that all the files' names give, as train_1 and testA_1 do. Or else just one."""
    split_of = named_splits(map(_last, images))
    splits = [split_of.get(_last(name)) for name in images]
    if None in splits or not set(splits) > {"train"}:
        return {"train": images}
    pairs = list(zip(images, splits, strict=True))
    return {s: [name for name, own in pairs if own == s] for s in SPLITS if s in splits}


def _require_training_split(layout: PairLayout, splits: dict[str, list[str]]) -> None:
    if "" in splits or not splits.get("train"):
        fault = f"{splits[''][0]} is in none" if "" in splits else "none is for training"
        raise DataError(
            f"{layout.images}: has splits of its own, but {fault}. Put every image into a split, "
            "or give --pool-splits to treat them all alike."
        )


def _listed_splits(layout: PairLayout, pairing: _Pairing) -> dict[str, list[str]]:
    """The images of each split, by the lists. Other images are not of this task."""
    names = list(pairing.masks_of)
    by_id = _grouped(names, lambda name: _bare(name).removesuffix(layout.image_suffix))
    split_of: dict[str, str] = {}
    splits: defaultdict[str, list[str]] = defaultdict(list)
    absent: defaultdict[str, list[Skipped]] = defaultdict(list)
    for split, path in layout.lists.items():
        for line, text in read_lines(path):
            key = _listed_id(text, by_id, layout.image_suffix)
            if split_of.get(key, split) != split:
                raise DataError(
                    f"{path}, line {line}: has {key}, which {split_of[key]}.txt has too. Keep one."
                )
            if key not in split_of:
                splits[split] += [names[row] for row in by_id[key]]
            if not by_id[key]:
                reason = f"is in {path.name}, line {line}, but has no image. Add it."
                absent[split].append(Skipped(key, reason))
            split_of[key] = split
    if absent["test"] and not splits["test"]:  # VOC's test images are a download of their own
        del absent["test"]
    pairing.rejected += [item for items in absent.values() for item in items]
    listed = {name for images in splits.values() for name in images}
    if others := [n for n in names if n not in listed and isinstance(pairing.masks_of[n], list)]:
        log.warning(
            "%s: lists no split for %s, such as %s, so those are left out.",
            *(next(iter(layout.lists.values())).parent, counted(len(others), "pair"), others[0]),
        )
    return {split: sorted(images) for split, images in splits.items()}


def _tabled_splits(
    layout: PairLayout, pairing: _Pairing, tables: list[Path]
) -> dict[str, list[str]]:
    """The images of each split, if a lone list or a table's column holds some out."""
    folder = os.path.basename(os.path.abspath(layout.images))  # noqa: PTH100, PTH119 - it may be "."
    paths = {f"{folder}/{name}": name for name in sorted(pairing.masks_of)}
    listed = listed_splits(tables, lambda: list(paths))
    if listed is None:
        return {}
    pairing.tables = listed.files
    splits = {s: [paths[p] for p in paths if listed.split_of.get(p) == s] for s in SPLITS}
    return {split: names for split, names in splits.items() if names}


def _listed_id(line: str, by_id: Mapping[str, list[int]], suffix: str) -> str:
    """The id in a line, which may be an image's path from any folder, and then its mask's."""
    for text in (portable(line), portable(re.split(r"[\s,]", line)[0])):
        parts = (_bare(text) if is_image_name(text) else text).removesuffix(suffix).split("/")
        if key := next((k for n in range(len(parts)) if by_id.get(k := "/".join(parts[n:]))), None):
            return key
    return line


def _labelled(
    layout: PairLayout, pairing: _Pairing, splits: dict[str, list[str]]
) -> dict[str, list[str]]:
    """The splits, less a validation or test split that has no masks at all."""
    kept = {}
    for split, names in splits.items():
        if split == "train" or any(pairing.masks_of[n] != celebamask.NO_MASK for n in names):
            kept[split] = names
        elif names:
            _warn_of_unlabelled(f"{layout.images}, the {split} split")
    return {"train": kept[""]} if list(kept) == [""] else kept


def _warn_of_unlabelled(place: Path | str) -> None:
    log.warning("%s: has no labelled masks, so it is left out.", place)


def _source(
    path: Path, layout: PairLayout, pairing: _Pairing, splits: dict[str, list[str]]
) -> PairSource:
    split_of = {name: split for split, names in splits.items() for name in names}
    matches = {name: pairing.masks_of[name] for name in split_of}
    paired = {name: masks for name, masks in matches.items() if isinstance(masks, list)}
    rejected = pairing.rejected
    images = list_files(layout.images, list(paired), rejected)
    masks = list_files(layout.masks, [mask for each in paired.values() for mask in each], rejected)
    image_rows, mask_rows = ({n: row for row, n in enumerate(e.names)} for e in (images, masks))
    whole = [name for name in image_rows if all(mask in mask_rows for mask in paired[name])]
    rejected += [Skipped(name, why) for name, why in matches.items() if isinstance(why, str)]
    lost = sorted(image_rows.keys() - set(whole))
    rejected += [Skipped(name, celebamask.NO_MASK) for name in lost]
    used = [mask_rows[mask] for name in whole for mask in paired[name]]
    store = PairFiles(
        LooseFiles(
            images.take(np.array([image_rows[name] for name in whole], np.int64)),
            listed_in=(*layout.lists.values(), *pairing.tables, *filter(None, [layout.names_file])),
        ),
        LooseFiles(masks.take(np.array(used, np.int64))),
        boundaries([len(paired[name]) for name in whole]),
    )
    rejected = list(dict.fromkeys(rejected))  # a shared folder was listed twice
    return PairSource(
        path=path,
        kind="pairs",
        store=store,
        layout=layout,
        labels=np.zeros(len(whole), np.uint8),
        splits=consecutive({"train": 0} | Counter(split_of[name] for name in whole)),
        columns=_folder_columns(layout, whole),
        rejected=rejected,
        ignored=max(0, _file_count([path, layout.masks]) - len(whole) - len(used) - len(rejected)),
    )


def _folder_columns(layout: PairLayout, images: list[str]) -> dict[str, list[str]]:
    """The name of the folder that holds each image, and of those at the layout's levels."""
    paths = [name.split("/")[:-1] for name in images]
    if shallow := [
        n for n, path in zip(images, paths, strict=True) if len(path) < len(layout.levels)
    ]:
        raise DataError(
            f"{layout.images / shallow[0]}: lies in fewer folders than the levels "
            f"{'/'.join(layout.levels)}. Move it, or set levels."
        )
    named = {
        name: [path[n] for path in paths] for n, name in enumerate(layout.levels) if name != "_"
    }
    folders = [path[-1] if path else "" for path in paths]
    return {"folder": folders, **named} if any(folders) else named


def _file_count(folders: Sequence[Path]) -> int:
    real = {real_path(each) for each in folders}
    return sum(count_files(each) for each in real if real.isdisjoint(each.parents))
