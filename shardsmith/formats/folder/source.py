"""An ImageFolder tree as a source, in torchvision's order."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import ClassName, Skipped, Source, consecutive
from shardsmith.core.params import option
from shardsmith.core.progress import log
from shardsmith.formats.folder.flat import find_labels, labelled_by
from shardsmith.formats.series import SPLITS, split_folders
from shardsmith.images.sniff import is_image_name
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import (
    BROKEN_LINK,
    Contents,
    Listing,
    contents,
    descend,
    joined,
    nothing_found,
    require_folder,
    walk,
)

ClassOrder = Literal["text", "numeric"]
CLASS_ORDER = option("text", "how class folders that are numbers are sorted")


@dataclass(frozen=True)
class _Split:
    """A split's images, the class of each, and the file that says so if no folder does."""

    listing: Listing
    classes: list[str]
    labels_file: Path | None = None


def open_folder(
    path: Path, class_order: ClassOrder = "text", wanted: Sequence[str] = SPLITS
) -> Source:
    """``path`` has train/ and perhaps val/ and test/, or is itself one folder of classes."""
    root = find_root(path)
    folders = {split: name for split, name in _split_folders(root).items() if split in wanted}
    top = contents(root / folders["train"])
    classes = ordered_classes(root, top.folders, class_order)
    read = {split: _read_split(root, split, name, classes) for split, name in folders.items()}
    splits = {split: each for split, each in read.items() if each is not None}
    for split, each in splits.items():
        _compare_classes(root / folders[split], classes, set(each.classes))
    if len(classes) == 1:
        log.warning(
            "%s: has the one class %s. If a CSV gives the labels, name that as the source.",
            *(root, classes[0]),
        )
    listing = joined([each.listing for each in splits.values()])
    listing = dataclasses.replace(listing, ignored=(*top.ignored, *splits["train"].listing.ignored))
    labels_file = splits["val"].labels_file if "val" in splits else None
    label_of = {name: label for label, name in enumerate(classes)}
    labels = (label_of[name] for each in splits.values() for name in each.classes)
    return Source(
        path=path,
        kind="folder",
        store=LooseFiles(listing, (labels_file,) if labels_file else ()),
        labels=np.fromiter(labels, np.int32),
        splits=consecutive({split: len(each.classes) for split, each in splits.items()}),
        classes={label: ClassName(name, name) for label, name in enumerate(classes)},
        rejected=[*_broken_links(root, folders.values()), *listing.rejected],
    )


def find_root(path: Path) -> Path:
    require_folder(path, "a folder of classes")
    root = descend(path, _holds_classes)
    if root is None:
        if any(map(is_image_name, contents(path).files)):
            raise DataError(
                f"{path}: holds images, but no folder for each class. Name the folder above it."
            )
        raise nothing_found(path, "folders of images")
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
    """A lone folder is a class if images lie right in it, and otherwise a wrapper."""
    if len(found.folders) != 1 or "train" in split_folders(folder, found):
        return bool(found.folders)
    inner = contents(folder / found.folders[0])
    return len(inner.folders) < 2 and any(map(is_image_name, inner.files))


def _split_folders(root: Path) -> dict[str, str]:
    """The folder of each split; "" is the root. CIFAR-100 and VOC have a class called train."""
    found = contents(root)
    folders = split_folders(root, found)
    if "train" not in folders:
        return {"train": ""}
    if len(folders) == 1 and len(found.folders) > 2:
        train = contents(root / folders["train"])
        if not train.folders and any(map(is_image_name, train.files)):
            log.warning("%s: has no class folders, so it is a class.", root / folders["train"])
            return {"train": ""}
    return folders


def _read_split(root: Path, split: str, folder: str, classes: list[str]) -> _Split | None:
    """None for a test split without labels."""
    found, prefix = contents(root / folder), f"{folder}/" if folder else ""
    loose = [name for name in found.files if is_image_name(name)]
    is_flat = found.folders == ["images"] and "images" not in classes
    if split != "train" and (is_flat or (loose and not found.folders)):
        if split == "test":
            log.warning("%s: has no class folders, so it is not read.", root / folder)
            return None
        path = find_labels(root, folder)
        return _Split(*labelled_by(path, walk(root, is_image_name, [folder])), path)
    listing = walk(root, is_image_name, [prefix + name for name in found.folders])
    if split == "train" and not listing.names and not listing.rejected:
        raise nothing_found(root / folder, "folders of images")
    if not found.folders and found.files:  # such as an archive that nobody unpacked
        log.warning("%s", nothing_found(root / folder, "folders of images"))
    if loose:
        log.warning(
            "%s: %s lie in no class folder, and are not read.", root / folder, inline(loose, 3)
        )
    shared = {name: name for name in found.folders}  # a string for each class, not each image
    start = len(prefix)
    return _Split(listing, [shared[name[start : name.index("/", start)]] for name in listing.names])


def _broken_links(root: Path, folders: Iterable[str]) -> list[Skipped]:
    """Those where a split or a class would be, which must not vanish unseen."""
    return [
        Skipped(f"{folder}/{name}".lstrip("/"), BROKEN_LINK)
        for folder in sorted({"", *folders})
        for name in contents(root / folder).broken
    ]


def _compare_classes(folder: Path, classes: list[str], present: set[str]) -> None:
    if unknown := sorted(present.difference(classes)):
        raise DataError(
            f"{folder}: has the classes {inline(unknown)}, which the training split lacks. "
            "Rename or remove them, or add their folders to it."
        )
    if absent := [name for name in classes if name not in present]:
        log.warning("%s: has no images of %s. The labels stay the same.", folder, inline(absent, 8))
