"""An ImageFolder tree as a source, in torchvision's order."""

import dataclasses
from pathlib import Path
from typing import Literal

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.progress import log
from shardsmith.core.source import ClassName, Source, consecutive
from shardsmith.images.sniff import is_picture_name
from shardsmith.sources.files.loose import LooseFiles
from shardsmith.sources.files.series import split_folders
from shardsmith.sources.files.walk import (
    Contents,
    Listing,
    contents,
    descend,
    joined,
    nothing_found,
    require_folder,
    walk,
)
from shardsmith.sources.folder.flat import flat_split

ClassOrder = Literal["text", "numeric"]


def open_folder(path: Path, class_order: ClassOrder = "text") -> Source:
    """``path`` has train/ and perhaps val/ and test/, or is itself one folder of classes."""
    root = find_root(path)
    folders = split_folders(root, contents(root))
    if "train" not in folders:
        folders = {"train": ""}
    held = {split: _labelled(root, split, folder) for split, folder in folders.items()}
    splits = {split: pair for split, pair in held.items() if pair is not None}
    top = contents(root / folders["train"])
    classes = ordered_classes(root, top.folders, class_order)
    label_of = {name: label for label, name in enumerate(classes)}
    for split, (_, names) in splits.items():
        _compare_classes(root / folders[split], classes, set(names))
    listing = joined([listing for listing, _ in splits.values()])
    labels = [label_of[name] for _, names in splits.values() for name in names]
    return Source(
        path=path,
        kind="folder",
        store=LooseFiles(dataclasses.replace(listing, litter=(*top.litter, *listing.litter))),
        labels=np.array(labels, np.int32),
        splits=consecutive({split: len(names) for split, (_, names) in splits.items()}),
        classes={label: ClassName(name, name) for label, name in enumerate(classes)},
        rejected=listing.rejected,
    )


def find_root(path: Path) -> Path:
    require_folder(path, "a folder of classes")
    root = descend(path, _holds_classes)
    if root is None:
        if any(map(is_picture_name, contents(path).files)):
            raise DataError(
                f"{path}: holds pictures, but no folder for each class. Name the folder above it."
            )
        raise nothing_found(path, "folders of pictures")
    return root


def ordered_classes(root: Path, names: list[str], order: ClassOrder) -> list[str]:
    """``names`` are in text order."""
    is_numeric = all(name.isascii() and name.isdigit() for name in names)
    if order == "numeric" and not is_numeric:
        other = next(name for name in names if not (name.isascii() and name.isdigit()))
        raise DataError(f"{root}: class_order is numeric, but the class {other} is no number.")
    numeric = sorted(names, key=int) if is_numeric else names
    if order == "text" and numeric != names:
        log.warning(
            "%s: the class folders are numbers, but get their labels in text order (%s), as in "
            "torchvision. Set class_order to numeric for numeric order.",
            *(root, inline(names, 6)),
        )
    return numeric if order == "numeric" else names


def _holds_classes(folder: Path, found: Contents) -> bool:
    """A lone folder is a class if pictures lie right in it, and otherwise a wrapper."""
    if len(found.folders) != 1 or "train" in split_folders(folder, found):
        return bool(found.folders)
    inner = contents(folder / found.folders[0])
    return len(inner.folders) < 2 and any(map(is_picture_name, inner.files))


def _labelled(root: Path, split: str, folder: str) -> tuple[Listing, list[str]] | None:
    """A split's pictures, and the class of each. None for a test split without labels."""
    found, prefix = contents(root / folder), f"{folder}/" if folder else ""
    loose = [name for name in found.files if is_picture_name(name)]
    if split != "train" and (found.folders == ["images"] or (loose and not found.folders)):
        is_class = found.folders and any((root / t / "images").is_dir() for t in ("train", "Train"))
        if not is_class:
            return flat_split(root, split, folder, walk(root, is_picture_name, [folder]))
    if loose:
        log.warning(
            "%s: %s lie in no class folder, and are not read.", root / folder, inline(loose, 3)
        )
    listing = walk(root, is_picture_name, [prefix + name for name in found.folders])
    if split == "train" and not listing.names and not listing.rejected:
        raise nothing_found(root / folder, "folders of pictures")
    return listing, [name[len(prefix) :].partition("/")[0] for name in listing.names]


def _compare_classes(folder: Path, classes: list[str], present: set[str]) -> None:
    if unknown := sorted(present.difference(classes)):
        raise DataError(
            f"{folder}: has the classes {inline(unknown)}, which the training split lacks. "
            "Rename or remove them, or add their folders to it."
        )
    if absent := [name for name in classes if name not in present]:
        log.warning(
            "%s: has no pictures of %s. The labels stay the same.", folder, inline(absent, 8)
        )
