"""Which folders of a tree are its splits and its classes. What is ambiguous is refused."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shardsmith.core.errors import DataError, inline
from shardsmith.core.filetypes import is_sidecar
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.core.progress import log
from shardsmith.formats.params import ReadParams
from shardsmith.storage.walk import Folder, nothing_found

_PLAIN_SPLIT = re.compile(r"train(ing)?|val(id|idation)?|test(ing)?", re.I)
_IMAGES = re.compile(r"(jpeg)?images?|imgs?|leftimg")
_MASKS = re.compile(
    r"(mask|label|annotation|trimap)s?|segmentation.*|gt(fine|coarse)?|(ground)?truth|manual|.*annot"
)
_MASK_SUFFIX = re.compile(r"(.+)([-_](?:mask|seg|segmentation|gt|label))", re.I)
_NAMES_COMPARED = 50
# Among more folders than this, such words are more likely the names of classes.
_FOLDERS_OF_A_MASK_SET = 6
# What the one folder within an unlabelled split is called.
_NO_CLASS = re.compile(r"images?|imgs?|unknown|unlabell?ed", re.I)


@dataclass(frozen=True)
class ClassFolder:
    """A folder whose images, at any depth, share a split, a class and any metadata."""

    folder: Folder
    split: str
    name: str
    columns: Mapping[str, str] = field(default_factory=dict)


@dataclass
class FolderLayout:
    """What the folders of a source stand for. ``root`` holds the splits, or else the classes."""

    root: Folder
    classes: list[ClassFolder] = field(default_factory=list)
    # For each split, the folder that holds its classes or, if it has none, its images.
    splits: dict[str, Folder] = field(default_factory=dict)
    flat: dict[str, Folder] = field(default_factory=dict)
    left_out: list[Folder] = field(default_factory=list)


class UnlabelledError(DataError):
    """No folders give the classes, so a table may."""


class HoldsMasksError(DataError):
    """The folders are images and their masks, which `segmentation` reads."""


def find_layout(source: Path, top: Folder, params: ReadParams) -> FolderLayout:
    """Work out what the folders stand for in ``top``, the tree at ``source``."""
    guesses = params.source_rules == "v2"
    if params.levels:
        return _by_levels(source, top, params.levels.split("/"), guesses)
    root = root_of(top) if guesses else _below_wrappers(top)
    if not root.holders and root.wanted:
        raise UnlabelledError(
            f"{source / root.path}: holds images, but no folder for each class. "
            "Name the folder above it."
        )
    if not root.folders:
        raise nothing_found(source / root.path, "folders of images")
    return _found(source, root) if guesses else _as_v1(source, root)


def root_of(top: Folder) -> Folder:
    """Go down while only one folder holds images, to the splits or to several classes."""
    folder = top
    while len(folder.holders) == 1 and not _has_train(folder) and not _is_class(folder.holders[0]):
        folder = folder.holders[0]
    return folder if len(folder.holders) > 1 or _has_train(folder) else _below_wrappers(top)


def _below_wrappers(folder: Folder) -> Folder:
    """A lone folder is a class if images lie right in it, and otherwise a wrapper."""
    while len(folder.folders) == 1 and "train" not in _plain_splits(folder):
        if (only := folder.folders[0]).wanted and len(only.folders) < 2:
            break
        folder = only
    return folder


def _is_class(lone: Folder) -> bool:
    return bool(lone.wanted) and len(lone.holders) < 2


def _has_train(folder: Folder) -> bool:
    """Whether it has a folder train, other than one that only wraps the splits."""
    return any(len(set(_splits_of(each.holders).values())) < 2 for each in _trains(folder))


def _trains(folder: Folder) -> list[Folder]:
    return _plain_splits(folder).get("train", [])


def _has_classes(folder: Folder) -> bool:
    return len(folder.holders) > 1


def _splits_of(folders: Sequence[Folder]) -> dict[str, str]:
    return named_splits([each.name for each in folders])


def _plain_splits(folder: Folder) -> dict[str, list[Folder]]:
    """The subfolders whose whole name is a split's."""
    plain = [each for each in folder.folders if _PLAIN_SPLIT.fullmatch(each.name)]
    return _by_split(plain)


def _by_split(folders: Sequence[Folder]) -> dict[str, list[Folder]]:
    named = _splits_of(folders)
    found = {split: [f for f in folders if named.get(f.name) == split] for split in SPLITS}
    return {split: each for split, each in found.items() if each}


def _one_each(place: Path, splits: dict[str, list[Folder]]) -> dict[str, Folder]:
    for folders in splits.values():
        if len(folders) > 1:
            raise DataError(
                f"{place}: has the folders {_names(folders)} for one split. Keep one, or join "
                "them with --levels split/label."
            )
    return {split: folders[0] for split, folders in splits.items()}


def _found(source: Path, root: Folder) -> FolderLayout:
    layout = FolderLayout(root)
    _refuse_masks(source, root)
    splits = _split_folders(source / root.path, root)
    train = _within_split(splits["train"], lambda only: not _is_class(only)) if splits else root
    if not train.holders:
        raise _no_classes(source, train)
    _refuse_masks(source, train)
    above = ["split", *["_"] * train.path[len(splits["train"].path) :].count("/")] if splits else []
    _refuse_repeats(source, train, above)
    _refuse_initials(source, train, above)
    _refuse_sets_of_masks(source, train)
    _refuse_masks_among_images(source, train)
    _refuse_examples(source, train, above)
    layout.splits["train"] = train
    known = {each.name for each in _class_folders(train)}
    for split in [split for split in splits if split != "train"]:
        inner = _within_split(splits[split], lambda only: _is_wrapper(only, known))
        (layout.flat if inner.wanted and not inner.holders else layout.splits)[split] = inner
    for split, folder in layout.splits.items():
        layout.classes += [ClassFolder(each, split, each.name) for each in _class_folders(folder)]
    return layout


def _split_folders(place: Path, root: Folder) -> dict[str, Folder]:
    """Each split's folder. None if they are classes: CIFAR-100 and VOC have one called train."""
    named, count = _by_split(root.holders), len(root.holders)
    if (splits := sum(map(len, named.values()))) < count:
        own = [folder for each in named.values() for folder in each]
        if (len(named) > 1 or any(map(_has_classes, own))) and 2 * splits >= count:
            others = [each for each in root.holders if each not in own]
            levels = "/".join(["split", *["_"] * _unwrapped(own[0])[1], "label"])
            fix = f"Give --levels {levels} to read only the splits"
            raise DataError(
                f"{place}: has {_names(own)} beside {_names(others)}, which is no split. "
                f"{fix if 'train' in named else 'Name one of them as the source'}, or give "
                "--levels label if all are classes."
            )
        return {}
    found = {**_plain_splits(root), **named}  # a split may be empty, or not unpacked yet
    if not found:
        return {}
    if len(found) == 1 and (count > 1 or "train" not in _plain_splits(root)):
        return {}  # bullet_train and freight_train
    if "train" not in found:
        raise DataError(
            f"{place}: has {_names(root.holders)}, but no split for training. Name one of them as "
            "the source, or give --levels label if they are classes."
        )
    return _one_each(place, {split: found[split] for split in SPLITS if split in found})


def _within_split(folder: Folder, is_wrapper: Callable[[Folder], bool]) -> Folder:
    """Archives often unpack to train/train/, or keep their classes in train/images/."""
    while len(folder.holders) == 1 and is_wrapper(only := folder.holders[0]):
        if any(each.depth < 0 for each in _class_folders(folder)) and not _is_filler(only):
            break  # a class among empty ones
        folder = only
    return folder


def _unwrapped(folder: Folder) -> tuple[Folder, int]:
    """What a folder holds its subfolders in, such as images/, and how deep that lies."""
    depth = 0
    while len(folder.holders) == 1 and (only := folder.holders[0]).holders and _is_filler(only):
        folder, depth = only, depth + 1
    return folder, depth


def _is_wrapper(only: Folder, classes: Collection[str]) -> bool:
    return only.name not in classes and (bool(only.holders) or _is_filler(only))


def _is_filler(folder: Folder) -> bool:
    return bool(_NO_CLASS.fullmatch(folder.name) or _splits_of([folder]))


def _class_folders(folder: Folder) -> list[Folder]:
    """An empty class keeps its label. A folder of sidecars, such as meta/, is no class."""

    def has_only_sidecars(each: Folder) -> bool:
        names = [name for inner in each.walk() for name in inner.others]
        return bool(names) and all(is_sidecar(name.rpartition("/")[2]) for name in names)

    return [each for each in folder.folders if each.depth >= 0 or not has_only_sidecars(each)]


def _no_classes(source: Path, folder: Folder) -> DataError:
    if not folder.wanted:
        return nothing_found(source / folder.path, "folders of images")
    return UnlabelledError(
        f"{source / folder.path}: holds no folders of images, so its images have no classes. "
        "Sort them into class folders, or give --levels label if it is a class itself."
    )


def _images_and_masks(folder: Folder) -> tuple[Folder, Folder] | None:
    """Two of its folders whose names say that they are such."""

    def named(pattern: re.Pattern[str]) -> list[Folder]:
        words = ((each, re.findall("[a-z]+", each.name.lower())) for each in folder.holders)
        return [each for each, own in words if any(map(pattern.fullmatch, own))]

    masks = named(_MASKS) if len(folder.holders) <= _FOLDERS_OF_A_MASK_SET else []
    # CamVid has train beside trainannot.
    stems = [f for f in folder.holders if any(m.name == f"{f.name}annot" for m in masks)]
    plain = [_stems(each) for each in masks if _MASKS.fullmatch(each.name.lower())]
    twins = [each for each in folder.holders if plain and each.wanted and _stems(each) in plain]
    images = [each for each in (*named(_IMAGES), *stems, *twins) if each not in masks]
    return (images[0], masks[0]) if images and masks else None


def _stems(folder: Folder) -> set[str]:
    """Those of its first images."""
    return {name.rpartition("/")[2].rpartition(".")[0] for name in folder.wanted[:_NAMES_COMPARED]}


def _refuse_masks_among_images(source: Path, folder: Folder) -> None:
    """ID_mask.png beside ID.png is no second sample of their class."""
    for inner in folder.walk():
        stems = _stems(inner)
        masks = [each for each in map(_MASK_SUFFIX.fullmatch, stems) if each and each[1] in stems]
        if masks and 3 * len(masks) >= len(stems):
            suffix = min(match[2] for match in masks)
            raise DataError(
                f"{source / inner.path}: holds a mask, ID{suffix}, beside each image. Use "
                f"`shardsmith segmentation --mask-suffix={suffix}`; or, for the folders as "
                "classes, give --levels and list the masks in --exclude."
            )


def _refuse_masks(source: Path, folder: Folder) -> None:
    if pair := _images_and_masks(folder):
        images, masks = pair
        raise HoldsMasksError(
            f"{source / folder.path}: holds images in {images.name} and masks in "
            f"{masks.name}, which are no classes. Use `shardsmith segmentation`; or name "
            f"{source / images.path} as the source, if it holds classes; or give --levels label "
            "if these are classes."
        )


def _refuse_sets_of_masks(source: Path, folder: Folder) -> None:
    """A folder that holds images beside masks of the same names, at any depth, is no class."""
    for each in (inner for own in folder.holders for inner in own.walk() if _has_classes(inner)):
        stems = Counter(Path(name).stem for inner in each.holders for name in inner.wanted)
        if max(stems.values(), default=0) > 1 and _images_and_masks(each):
            raise DataError(
                f"{source / folder.path}: holds images with their masks in {each.path}, so its "
                "folders are no classes. Give that folder to `shardsmith segmentation`, or give "
                "--levels label if they are."
            )


def _refuse_repeats(source: Path, folder: Folder, above: list[str]) -> None:
    """``above`` are the levels down to ``folder``."""
    if whole := [each for each in folder.holders if any(map(_has_classes, _trains(each)))]:
        raise DataError(
            f"{source / folder.path}: holds whole datasets, such as {whole[0].name}. Name one as "
            f"the source, or give --levels {'/'.join([*above, 'domain/split/label'])}."
        )
    tops, depths = zip(*map(_unwrapped, folder.holders), strict=True)  # as in amazon/images/CLASS
    counts = Counter(inner.name for each in tops for inner in each.holders)
    if len(repeated := sorted(name for name, count in counts.items() if count > 1)) < 2:
        return
    are_splits = len(named_splits(repeated)) == len(repeated) and not above
    between = ["_"] * min(depths)
    inner_classes = "/".join([*above, "domain", *between, "label"])
    outer_classes = "/".join([*above, "label", *[*between, "split"] * are_splits])
    raise DataError(
        f"{source / folder.path}: the same folders occur in several of its folders, so it is "
        f"unclear which are the classes. For the classes {inline(repeated, 5)}, give --levels "
        f"{inner_classes}. For {_names(folder.holders)}, give --levels {outer_classes}."
    )


def _refuse_initials(source: Path, folder: Folder, above: list[str]) -> None:
    """SUN397 and Places365 file their classes by first letter, as in a/abbey."""

    def is_initial(each: Folder) -> bool:
        initials = {inner.name[0].lower() for inner in each.holders}
        return initials == {each.name.lower()} and each.name.isalpha() and not each.wanted

    if _has_classes(folder) and all(map(is_initial, folder.holders)):
        raise DataError(
            f"{source / folder.path}: its folders are letters, so it is unclear which are the "
            f"classes. For {_names(folder.holders[0].holders)} and so on, give --levels "
            f"{'/'.join([*above, '_', 'label'])}. For the letters, give --levels "
            f"{'/'.join([*above, 'label'])}."
        )


def _refuse_examples(source: Path, folder: Folder, above: list[str]) -> None:
    """Dataset/CLASS beside a few images in Examples/ are not two classes."""
    nested = [each for each in folder.holders if each.holders]
    if len(nested) != 1 or len(folder.holders) < 2 or not _has_classes(only := nested[0]):
        return
    others = sum(len(each.wanted) for each in folder.holders)
    if sum(len(each.wanted) for each in only.walk()) >= 4 * others:
        raise DataError(
            f"{source / folder.path}: nearly all its images lie in the folders of {only.name}, so "
            f"it is unclear which are the classes. Name {source / only.path} as the source, or "
            f"give --levels {'/'.join([*above, 'label'])} for {_names(folder.holders)}."
        )


def _by_levels(source: Path, top: Folder, levels: list[str], guesses: bool) -> FolderLayout:
    root = top
    while guesses and levels[0] != "_" and len(root.holders) == 1:
        only = root.holders[0]
        if only.depth < len(levels) or (levels[0] == "split" and _has_train(root)):
            break
        root = only
    layout = FolderLayout(root)

    def visit(folder: Folder, above: dict[str, str], depth: int) -> Iterator[ClassFolder]:
        if depth == len(levels):
            columns = {k: v for k, v in above.items() if k not in ("_", "label", "split")}
            yield ClassFolder(folder, above.get("split", "train"), above["label"], columns)
            return
        level, inner, split_of = levels[depth], folder.holders, _splits_of(folder.holders)
        if level == "label":
            inner = _class_folders(folder) if guesses else folder.folders
        for each in inner:
            value = split_of.get(each.name) if level == "split" else each.name
            is_flat = each.depth < len(levels) - depth - 1
            if value is None or (level == "split" and value == "test" and is_flat):
                cause = "is no split" if value is None else "has no class folders"
                log.warning("%s: %s, so it is not read.", source / each.path, cause)
                layout.left_out.append(each)
            else:
                yield from visit(each, {**above, level: value}, depth + 1)

    layout.classes = list(visit(root, {}, 0))
    if not any(each.split == "train" and each.folder.depth >= 0 for each in layout.classes):
        raise DataError(
            f"{source / root.path}: has no training image below folders of {'/'.join(levels)}. "
            "Give --levels a word for each level of folders, from the top."
        )
    layout.splits = {each.split: root for each in layout.classes}
    return layout


def _as_v1(source: Path, root: Folder) -> FolderLayout:
    """The first release's layout: only train/, val/ and test/ are splits, and the rest classes."""
    splits = _one_each(source / root.path, _plain_splits(root))
    train = splits.get("train")
    if train is None or (len(splits) == 1 and len(root.folders) > 2 and not train.folders):
        splits = {"train": root}
    if not splits["train"].holders:
        raise _no_classes(source, splits["train"])
    layout = FolderLayout(root)
    known = [each.name for each in splits["train"].folders]
    for split, folder in splits.items():
        names = [each.name for each in folder.folders]
        if (names == ["images"] and "images" not in known) or (folder.wanted and not names):
            layout.flat[split] = folder
        else:
            layout.splits[split] = folder
            layout.classes += [ClassFolder(each, split, each.name) for each in folder.folders]
    return layout


def _names(folders: Sequence[Folder]) -> str:
    return inline([each.name for each in folders], 5)
