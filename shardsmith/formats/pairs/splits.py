"""The splits that a source of images with masks has of its own."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.index import SPLITS, Skipped, named_splits
from shardsmith.core.progress import counted, log
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.layout import (
    PairLayout,
    files_beside,
    split_lists,
    unread_splits,
)
from shardsmith.formats.pairs.matching import (
    Pairing,
    grouped,
    last_part,
    warn_of_unlabelled,
    without_extension,
)
from shardsmith.images.sniff import (
    is_image_name,
)
from shardsmith.storage.files import absolute
from shardsmith.storage.names import portable
from shardsmith.storage.text import read_lines
from shardsmith.tables.split_lists import listed_splits


def own_splits(
    path: Path, layout: PairLayout, pairing: Pairing, takes_lists: bool, pooled: bool
) -> dict[str, list[str]]:
    """The images of each split that has masks. The lists that are read are added to ``pairing``."""
    splits, lists = _folder_splits(pairing), layout.lists if takes_lists else {}
    if takes_lists and len(splits) == 1 and not (lists or layout.has_parts or pooled):
        tables = files_beside(path, layout)
        if not (lists := split_lists(tables)):
            splits = _tabled_splits(layout, pairing, tables) or splits
    if lists:
        pairing.tables = list(lists.values())
        splits = _listed_splits(replace(layout, lists=lists), pairing)
    splits = _labelled(layout, pairing, splits)
    for folder in unread_splits(path, layout):
        log.warning("%s: is not read, since the images are those in %s.", folder, layout.images)
    return splits


def _folder_splits(pairing: Pairing) -> dict[str, list[str]]:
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
    split_of = named_splits(map(last_part, images))
    splits = [split_of.get(last_part(name)) for name in images]
    if None in splits or not set(splits) > {"train"}:
        return {"train": images}
    pairs = list(zip(images, splits, strict=True))
    return {s: [name for name, own in pairs if own == s] for s in SPLITS if s in splits}


def require_training_split(layout: PairLayout, splits: dict[str, list[str]]) -> None:
    if "" in splits or not splits.get("train"):
        fault = f"{splits[''][0]} is in none" if "" in splits else "none is for training"
        raise DataError(
            f"{layout.images}: has splits of its own, but {fault}. Put every image into a split, "
            "or give --pool-splits to treat them all alike."
        )


def _listed_splits(layout: PairLayout, pairing: Pairing) -> dict[str, list[str]]:
    """The images of each split, by the lists. Other images are not of this task."""
    names = list(pairing.masks_of)
    by_id = grouped(names, lambda name: without_extension(name).removesuffix(layout.image_suffix))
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
    layout: PairLayout, pairing: Pairing, tables: list[Path]
) -> dict[str, list[str]]:
    """The images of each split, if a lone list or a table's column holds some out."""
    folder = absolute(layout.images).name
    paths = {f"{folder}/{name}": name for name in sorted(pairing.masks_of)}
    listed = listed_splits(tables, lambda: list(paths))
    if listed is None:
        return {}
    pairing.tables = listed.files
    pairing.rejected += listed.missing
    splits = {s: [paths[p] for p in paths if listed.split_of.get(p) == s] for s in SPLITS}
    return {split: names for split, names in splits.items() if names}


def _listed_id(line: str, by_id: Mapping[str, list[int]], suffix: str) -> str:
    """The id in a line, which may be an image's path from any folder, and then its mask's."""
    for text in (portable(line), portable(re.split(r"[\s,]", line)[0])):
        parts = (
            (without_extension(text) if is_image_name(text) else text)
            .removesuffix(suffix)
            .split("/")
        )
        if key := next((k for n in range(len(parts)) if by_id.get(k := "/".join(parts[n:]))), None):
            return key
    return line


def _labelled(
    layout: PairLayout, pairing: Pairing, splits: dict[str, list[str]]
) -> dict[str, list[str]]:
    """The splits, less a validation or test split that has no masks at all."""
    kept = {}
    for split, names in splits.items():
        if split == "train" or any(pairing.masks_of[n] != celebamask.NO_MASK for n in names):
            kept[split] = names
        elif names:
            warn_of_unlabelled(f"{layout.images}, the {split} split")
    return {"train": kept[""]} if list(kept) == [""] else kept
