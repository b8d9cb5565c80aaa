"""A tree of class folders as a source, in torchvision's order, with every file accounted for."""

import dataclasses
import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError, inline
from shardsmith.core.filetypes import is_sidecar
from shardsmith.core.index import SPLITS, ClassName, Skipped, Source, consecutive, named_splits
from shardsmith.core.progress import counted, log
from shardsmith.formats.folder import labels
from shardsmith.formats.folder.layout import ClassFolder, FolderLayout, UnlabelledError, find_layout
from shardsmith.formats.params import ReadParams
from shardsmith.formats.series import warn_of_unused
from shardsmith.formats.table import open_metadata
from shardsmith.images.sniff import (
    TORCHVISION_EXTENSIONS,
    is_any_image,
    is_image_name,
    why_unreadable,
)
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import (
    Folder,
    count_files,
    hidden_among,
    list_files,
    read_tree,
    require_folder,
)
from shardsmith.tables.split_lists import LIST_ENDINGS, ListedSplits, listed_splits

_is_torchvisions = functools.partial(is_image_name, extensions=TORCHVISION_EXTENSIONS)

_FILES_OF_NOTES = 100
_IN_NO_CLASS = "lies in no class folder. Move it into one, or out of the source."
_UNKNOWN_TYPE = (
    "is named as neither an image nor a known sidecar. Give it its type's extension, or remove it."
)


def open_folder(
    path: Path, params: ReadParams | None = None, wanted: Sequence[str] = SPLITS
) -> Source:
    """The ``wanted`` splits of the tree at ``path``, or its classes if it has no splits."""
    params = params or ReadParams()
    require_folder(path, "a folder of classes")
    is_strict = params.source_rules == "v2"
    is_image = is_any_image if is_strict else _is_torchvisions
    top = read_tree(path, is_image, shows_hidden=params.source_rules == "torchvision")
    guesses = is_strict and not params.levels
    if guesses and (found := labels.metadata_tables(path, top, params)):
        return _by_metadata(path, top, *found, params, wanted)
    try:
        layout = find_layout(path, top, params)
    except UnlabelledError:
        if guesses:
            labels.refuse_label_table(path, top, None, params)
        raise
    if guesses:
        labels.refuse_label_table(path, top, layout, params)
    if is_strict and params.split_lists and (listed := _listed(path, top, layout, params)):
        return _by_folders(path, top, layout, params, _only_listed(path, listed, wanted))
    return _by_folders(path, top, _only(path, layout, wanted), params, None)


def _listed(
    path: Path, top: Folder, layout: FolderLayout, params: ReadParams
) -> ListedSplits | None:
    """What the lists and tables beside the classes say, where no folders give the splits."""
    if len(layout.splits) > 1 or layout.flat:
        return None
    above = list(labels.lone_path(top))
    notes = [f for at in above for each in at.folders if each.depth < 0 for f in each.walk()]
    few = [each for each in notes if len(each.others) <= _FILES_OF_NOTES]  # not one for each image
    return listed_splits(
        [path / name for name in labels.tables_in([*above, *few], LIST_ENDINGS)],
        lambda: [name for each in layout.classes for name in _images(each.folder)],
        params.is_sidecar,
    )


def _only_listed(path: Path, listed: ListedSplits, wanted: Sequence[str]) -> ListedSplits:
    for split, count in Counter(listed.split_of.values()).items():
        if split not in wanted:
            warn_of_unused(path, split, counted(count, "image"), wanted)
    kept = {name: split for name, split in listed.split_of.items() if split in wanted}
    return dataclasses.replace(listed, split_of=kept)


def _only(path: Path, layout: FolderLayout, wanted: Sequence[str]) -> FolderLayout:
    """The layout less the splits that are not asked for, and a test split that has no labels."""
    unread = set(SPLITS).difference(wanted)
    for split in sorted(unread.intersection({**layout.splits, **layout.flat})):
        own = [each.folder for each in layout.classes if each.split == split]
        count = sum(len(_images(each)) for each in own or [layout.flat.get(split, Folder(""))])
        warn_of_unused(path, split, counted(count, "image"), wanted)
    if "test" in layout.flat and "test" in wanted:
        log.warning("%s: has no class folders, so it is not read.", path / layout.flat["test"].path)
        unread.add("test")
    left_out = [each.folder for each in layout.classes if each.split in unread]
    for split, folder in {**layout.splits, **layout.flat}.items():
        left_out += [folder] * (split in unread and folder is not layout.root)
    return FolderLayout(
        layout.root,
        [each for each in layout.classes if each.split not in unread],
        {split: each for split, each in layout.splits.items() if split not in unread},
        {split: each for split, each in layout.flat.items() if split not in unread},
        [*layout.left_out, *left_out],
    )


def _by_folders(
    path: Path, top: Folder, layout: FolderLayout, params: ReadParams, listed: ListedSplits | None
) -> Source:
    base = _base(top, layout.root)
    training = [each for each in layout.classes if each.split == "train"]
    classes = _ordered(path / layout.root.path, {each.name for each in training}, params)
    read = [*(each.folder for each in layout.classes), *layout.flat.values()]
    rejected = list(_bad_items(top, layout, read, params.source_rules == "v2"))
    images = [(each, _images(each.folder)) for each in layout.classes]
    label_files, folders = [], {**layout.splits, **layout.flat}
    if listed:
        label_files = listed.files
        folders = dict.fromkeys({"train", *listed.split_of.values()}, folders["train"])
        images = [
            (dataclasses.replace(each, split=s), [n for n in own if listed.split_of.get(n) == s])
            for each, own in images
            for s in folders
        ]
    for split, folder in layout.flat.items():
        label_files.append(labels.find_labels(path / layout.root.path, path / folder.path))
        by_class = labels.by_class(label_files[-1], _images(folder), rejected)
        images += [(ClassFolder(folder, split, name), names) for name, names in by_class.items()]
    images.sort(key=lambda each: SPLITS.index(each[0].split))
    rejected = [Skipped(_from(base, each.item), each.reason) for each in rejected]
    rejected += listed.missing if listed else []
    names = [_from(base, name) for _, own in images for name in own]
    hidden = _hidden_from_torchvision(base, layout.splits["train"], training)
    listing = list_files(path / base, names, rejected, hidden)
    owner = np.repeat(np.arange(len(images)), [len(own) for _, own in images])
    if len(listing.names) < len(names):
        lost = {each.item for each in listing.rejected}
        owner = owner[[name not in lost for name in names]]
    owners, sizes = [each for each, _ in images], np.bincount(owner, minlength=len(images))
    counts = {}
    for split, folder in sorted(folders.items(), key=_split_order):
        own = [(each, n) for each, n in zip(owners, sizes, strict=True) if each.split == split]
        _compare_classes(path / folder.path, classes, {each.name for each, n in own if n})
        counts[split] = int(sum(n for _, n in own))
    _warn_of_doubts(path, classes, listing.names[: counts["train"]])
    label_of = {name: label for label, name in enumerate(classes)}
    return Source(
        path=path,
        kind="folder",
        store=LooseFiles(listing, tuple(label_files)),
        labels=np.array([label_of.get(each.name, -1) for each in owners], np.int32)[owner],
        splits=consecutive(counts),
        classes={label: ClassName(name, name) for name, label in label_of.items()},
        columns={
            title: np.array([each.columns[title] for each in owners], object)[owner].tolist()
            for title in training[0].columns
        },
        rejected=listing.rejected,
        ignored=_ignored(path, top, base, len(listing.names), listing.rejected),
    )


def _by_metadata(
    path: Path,
    top: Folder,
    root: Folder,
    tables: list[str],
    params: ReadParams,
    wanted: Sequence[str],
) -> Source:
    """Hugging Face's imagefolder. An image without a line is a bad item, unless all of test is."""
    base = root.path
    source = open_metadata(path, path / base, [_from(base, name) for name in tables], params)
    assert isinstance(source.store, LooseFiles)
    named = {*source.store.listing.names, *(each.item for each in source.rejected)}
    split_of = named_splits([each.name for each in root.holders])
    is_unlabelled = "test" not in source.splits
    left_out = [
        each for each in root.holders if is_unlabelled and split_of.get(each.name) == "test"
    ]
    for each in left_out:
        log.warning("%s: has no labels, so it is not read.", path / each.path)
    unlisted = f"has no line in {tables[0].rpartition('/')[2]}. Add one, or remove the image."
    unread = _paths_below(left_out)
    folders = [each for each in top.walk() if each.path not in unread]
    bad = [Skipped(name, unlisted) for each in folders for name in each.wanted]
    bad += [item for each in folders for item in each.rejected]
    bad = [
        Skipped(name, each.reason) for each in bad if (name := _from(base, each.item)) not in named
    ]
    splits = {split: rows for split, rows in source.splits.items() if split in wanted}
    for split in [split for split in source.splits if split not in wanted]:
        warn_of_unused(path, split, counted(len(source.splits[split]), "image"), wanted)
    rejected = [*source.rejected, *bad]
    return dataclasses.replace(
        source,
        splits=splits,
        classes=source.classes or labels.names_of_folders(source),
        rejected=rejected,
        ignored=_ignored(path, top, base, sum(map(len, splits.values())), rejected),
    )


def _base(top: Folder, root: Folder) -> str:
    """The folder that names are relative to: past the folders that hold only one other."""
    while top is not root and len(top.folders) == 1:
        top = top.folders[0]
    return top.path


def _from(base: str, name: str) -> str:
    if not base:
        return name
    return name[len(base) + 1 :] if name.startswith(f"{base}/") else os.path.relpath(name, base)


def _images(folder: Folder) -> list[str]:
    return [name for each in folder.walk() for name in each.wanted if is_image_name(name)]


def _paths_below(folders: Iterable[Folder]) -> set[str]:
    return {each.path for folder in folders for each in folder.walk()}


def _bad_items(
    top: Folder, layout: FolderLayout, read: list[Folder], is_strict: bool
) -> Iterator[Skipped]:
    """Each file that is neither read nor known to be no sample. Named relative to ``top``."""
    inside, unread = _paths_below(read), _paths_below(layout.left_out)
    splits = {each.path for each in (layout.root, *layout.splits.values())}
    # A split that nobody unpacked must not pass for an empty one.
    packed = {each.path for each in layout.splits.values() if each.depth < 0}
    for folder in top.walk():
        is_read = folder.path in inside
        if folder.path in unread or not (is_strict or is_read or folder.path in splits):
            continue
        yield from folder.rejected
        if not is_strict:
            continue
        for name in folder.wanted:
            if not (is_read and is_image_name(name)):
                yield Skipped(name, why_unreadable(name) or _IN_NO_CLASS)
        for name in folder.others if is_read or folder.path in packed else ():
            if not is_sidecar(name.rpartition("/")[2]):
                yield Skipped(name, _UNKNOWN_TYPE)


def _ignored(path: Path, top: Folder, base: str, read: int, rejected: Sequence[Skipped]) -> int:
    bad, count = {each.item for each in rejected}, -read
    for folder in top.walk():
        files = (*folder.wanted, *folder.others)
        count += sum(_from(base, name) not in bad for name in files) if bad else len(files)
        count += sum(count_files(path / name) if name[-1] == "/" else 1 for name in folder.ignored)
    return max(count, 0)


def _hidden_from_torchvision(base: str, train: Folder, classes: list[ClassFolder]) -> list[str]:
    inner = (each for owner in classes for each in owner.folder.walk())
    names = [*hidden_among([train], lambda _: False), *hidden_among(inner, _is_torchvisions)]
    return [_from(base, name) for name in names]


def _split_order(item: tuple[str, Folder]) -> int:
    return SPLITS.index(item[0])


def _ordered(root: Path, names: set[str], params: ReadParams) -> list[str]:
    """The classes in the order of their labels."""
    by_text, order = sorted(names), params.class_order
    words = [name for name in by_text if not (name.isascii() and name.isdigit())]
    if order == "numeric" and words:
        raise DataError(f"{root}: class_order is numeric, but the class {words[0]} is no number.")
    if words or order == "text" or (order == "auto" and params.source_rules != "v2"):
        return by_text
    return sorted(by_text, key=int)


def _compare_classes(folder: Path, classes: list[str], present: set[str]) -> None:
    if unknown := sorted(present.difference(classes)):
        raise DataError(
            f"{folder}: has the classes {inline(unknown)}, which the training split lacks. "
            "Rename or remove them, or add their folders to it."
        )
    if absent := [name for name in classes if name not in present]:
        log.warning("%s: has no images of %s. The labels stay the same.", folder, inline(absent, 8))


def _warn_of_doubts(path: Path, classes: list[str], training: list[str]) -> None:
    if len(classes) == 1:
        log.warning(
            "%s: has the one class %s. If a CSV gives the labels, name that as the source.",
            *(path, classes[0]),
        )
    if unlisted := [name for name in training if not _is_torchvisions(name)]:
        log.warning(
            "%s: torchvision would leave out %s, so its indices differ from those here.",
            *(path, inline(unlisted, 3)),
        )
