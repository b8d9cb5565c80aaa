"""Find where a dataset keeps its images and masks, and what its labels mean."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from shardsmith.core.errors import DataError, UsageError, inline
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.series import split_of_folder
from shardsmith.images.sniff import IMAGE_EXTENSIONS, is_image_name
from shardsmith.storage.files import absolute, is_file, is_folder, real_path
from shardsmith.storage.text import read_lines, whole_number
from shardsmith.storage.walk import Contents, Folder, any_below, contents, descend, read_tree
from shardsmith.tables.split_lists import LIST_ENDINGS

_IMAGE_WORD = re.compile("image|img", re.IGNORECASE)
_MASK_WORD = re.compile(r"mask|annot|label|truth|trimap|seg|(?<![a-z])(gt|ann)", re.IGNORECASE)

_LIST_FOLDER = re.compile(r"splits?|lists?|meta(data)?|imagesets|segmentation|main", re.IGNORECASE)
_VOC_ID = re.compile(r"([0-9]{4}_)?[0-9]{6}")
_VOC_MASKS = ("SegmentationClass", "SegmentationClassPNG")  # the second is an older labelme's
_VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)
# By the id in the masks: the 19 classes that the benchmark scores, in the order of their labels.
_CITYSCAPES_CLASSES = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_ADE_CLASSES = "objectInfo150.txt"


class Folders(NamedTuple):
    """A folder of images, and that of their masks if they have any."""

    images: str
    masks: str | None


@dataclass(frozen=True)
class PairLayout:
    """Images are named relative to ``images``, and masks to ``masks``."""

    images: Path
    masks: Path
    # Below those two. Files are paired within each entry.
    folders: Sequence[Folders] = (Folders("", ""),)
    image_suffix: str = ""
    mask_suffix: str = ""
    # By split, a file that lists the names of its images, where folders do not tell the splits.
    lists: Mapping[str, Path] = field(default_factory=dict)
    # What the levels of an image's folders stand for.
    levels: Sequence[str] = ()
    # The name of each number in the masks, where the dataset says.
    names: Mapping[int, str] = field(default_factory=dict)
    names_file: Path | None = None
    # Whether the named numbers become 0, 1, 2 and so on, and all others are ignored.
    renumbers: bool = False
    has_parts: bool = False


def find_layout(path: Path, masks: Path | None, has_suffix: bool = False) -> PairLayout:
    """The layout of a dataset's root, or of the folder of images that ``masks`` belong to.

    With ``has_suffix``, masks are known by their names, so they may lie among the images.
    """
    if layout := _known_layout(path, masks):
        return layout
    if masks is not None:
        return _in_split_folders(path, masks) or plain_layout(path, masks)
    if root := descend(path, lambda _, found: len(found.folders) > 1):
        if {"images", "masks"} <= set(contents(root).folders):
            return plain_layout(root / "images", root / "masks")
        holders = _image_folders(root)
        if pair := _images_and_masks(holders):
            return plain_layout(root / pair.images, root / str(pair.masks))
        if not has_suffix and (folders := _by_split(root, holders)):
            return PairLayout(root, root, folders)
    if has_suffix:
        return PairLayout(path, path)
    raise UsageError(
        f"masks is missing. Give the folder of masks for the images in {path}, "
        "or mask_suffix if they lie among them; or name the root of a single dataset."
    )


def files_beside(path: Path, layout: PairLayout) -> list[Path]:
    """What may list the splits: files above the images or the masks, or in splits/ and the like."""
    path, masks = absolute(path), absolute(layout.masks)
    own = (absolute(layout.images), masks)
    if not masks.is_relative_to(path) and masks.is_relative_to(path.parent):
        path = path.parent  # they are two folders of one dataset
    wrappers = [each for each in own if not any(map(is_image_name, contents(each).files))]
    above = {at for each in own for at in each.parents if at.is_relative_to(path)}.union(wrappers)
    folders = sorted(above, key=lambda at: (-len(at.parts), at))
    for folder in folders:  # which grows
        inner = filter(_LIST_FOLDER.fullmatch, contents(folder).folders)
        folders += [folder / name for name in inner if folder / name not in (*folders, *own)]
    files = (folder / name for folder in folders for name in contents(folder).files)
    return [file for file in files if file.suffix.lower() in LIST_ENDINGS]


def split_lists(tables: Sequence[Path]) -> dict[str, Path]:
    """The first train.txt that has a val.txt or a test.txt in its folder, and those."""
    for _, files in itertools.groupby(tables, lambda file: file.parent):
        named = {split_of_folder(file.stem): file for file in files if file.suffix == ".txt"}
        lists = {split: named[split] for split in SPLITS if split in named}
        if set(lists) > {"train"}:
            return lists
    return {}


def unread_splits(path: Path, layout: PairLayout) -> list[Path]:
    """Folders of images beside the two that are read, whose names say that they are held out."""
    if path not in layout.images.parents:
        return []
    root = layout.images.parent
    held = (
        root / n for n, split in named_splits(contents(root).folders).items() if split != "train"
    )
    others = (each for each in held if each not in (layout.images, layout.masks))
    return [each for each in others if any_below(each, is_image_name)]


def plain_layout(path: Path, masks: Path | None) -> PairLayout:
    """Two folders: those named, CelebAMask-HQ's, or else images/ and masks/ in ``path``."""
    if root := celebamask.find_root(path):
        path, masks = root / celebamask.IMAGES, masks or root / celebamask.MASKS
    elif masks is None:
        path, masks = path / "images", path / "masks"
    return PairLayout(path, masks, has_parts=celebamask.holds_parts(masks))


def _known_layout(path: Path, masks: Path | None = None) -> PairLayout | None:
    """The layout of CelebAMask-HQ, Pascal VOC, Cityscapes or ADE20K, if ``path`` is such a root."""
    if celebamask.find_root(path):
        return plain_layout(path, masks)
    root = descend(path, lambda _, found: _reader_of(found) is not None)
    if root is None or (reader := _reader_of(contents(root))) is None:
        return None
    layout = reader(root)
    return replace(layout, masks=masks) if masks else layout


def is_known_root(found: Contents) -> bool:
    """Whether a folder that holds this is the root of a dataset that is known by name."""
    return {celebamask.IMAGES, celebamask.MASKS} <= set(found.folders) or bool(_reader_of(found))


def _reader_of(found: Contents) -> Callable[[Path], PairLayout] | None:
    folders = set(found.folders)
    if "JPEGImages" in folders and folders.intersection(_VOC_MASKS):
        return _voc
    if {"leftImg8bit", "gtFine"} <= folders:
        return _cityscapes
    if {"images", "annotations"} <= folders and _ADE_CLASSES in found.files:
        return _ade20k
    return None


def _voc(root: Path) -> PairLayout:
    images = root / "JPEGImages"
    masks = next(root / name for name in reversed(_VOC_MASKS) if is_folder(root / name))
    lists = {s: root / f"ImageSets/Segmentation/{s}.txt" for s in ("train", "val", "test")}
    if not (is_file(lists["train"]) or is_file(lists["val"])):
        lists["train"] = lists["train"].with_name("trainval.txt")
    lists = {split: path for split, path in lists.items() if is_file(path)}
    names: Sequence[str] = ()
    names_file = root / "class_names.txt" if is_file(root / "class_names.txt") else None
    if names_file:
        names = [name for _, name in read_lines(names_file)]
    elif lists and all(_VOC_ID.fullmatch(Path(name).stem) for name in contents(masks).files):
        names = _VOC_CLASSES  # many other datasets borrow the layout, but not VOC's file names
    return PairLayout(
        images, masks, lists=lists, names=dict(enumerate(names)), names_file=names_file
    )


def _cityscapes(root: Path) -> PairLayout:
    images = root / "leftImg8bit"
    # The test masks hold no labels, and train_extra has only coarse ones.
    folders = [Folders(n, n if n in ("train", "val") else None) for n in contents(images).folders]
    return PairLayout(
        images,
        root / "gtFine",
        folders,
        image_suffix="_leftImg8bit",
        mask_suffix="_gtFine_labelIds",
        levels=("split", "city"),
        names=_CITYSCAPES_CLASSES,
        renumbers=True,
    )


def _ade20k(root: Path) -> PairLayout:
    path = root / _ADE_CLASSES
    names: dict[int, str] = {}
    # Not a CSV: tabs set the columns apart, and a name has spaces and commas.
    for line, text in read_lines(path):
        cells = text.split(maxsplit=4)
        if (number := whole_number(cells[0])) is None and not names:
            continue
        if number is None or len(cells) < 5 or not 0 < number < 255:
            raise DataError(
                f"{path}, line {line}: has {text!r}, but needs Idx, Ratio, Train, Val and Name. "
                "Copy the file again."
            )
        names[number] = cells[4]
    if not names:
        raise DataError(f"{path}: lists no classes. Copy the file again.")
    return PairLayout(
        root / "images", root / "annotations", names=names, names_file=path, renumbers=True
    )


def _image_folders(root: Path) -> list[Folder]:
    return read_tree(root, lambda name: is_image_name(name, IMAGE_EXTENSIONS)).holders


def _images_and_masks(folders: Sequence[Folder]) -> Folders | None:
    """Where there are just two folders, and the name of just one says that it holds masks."""
    ordered = sorted(folders, key=lambda each: len(_MASK_WORD.findall(each.name)))
    counts = [len(_MASK_WORD.findall(each.name)) for each in ordered]
    if len(folders) != 2 or counts[0] == counts[1]:
        return None
    return Folders(ordered[0].path, ordered[1].path)


def _by_split(root: Path, tops: Sequence[Folder], masks_name: str | None = None) -> list[Folders]:
    """Each split's two folders: side by side as train/ and trainannot/, or inside train/."""
    splits = named_splits(each.name.replace("annot", " ") for each in tops)
    grouped: defaultdict[str | None, list[Folder]] = defaultdict(list)
    for each in tops:
        grouped[splits.get(each.name.replace("annot", " "))].append(each)
    if None in grouped or "train" not in grouped:
        return []
    found = []
    for split, group in grouped.items():
        candidates = group if len(group) > 1 else group[0].holders
        if len(candidates) < 2 and split == "train":
            return []
        pair = _named_pair(candidates, masks_name) if masks_name else _images_and_masks(candidates)
        domains = [] if pair else _domains(candidates)
        if not (pair or domains) and len(candidates) > 1:
            raise DataError(
                f"{root}: it is unclear which of {inline([each.path for each in candidates])} "
                "holds the masks. Give --masks, with the path of that folder in the training split."
            )
        found += domains or [pair or Folders(group[0].path, None)]
    return found


def _domains(folders: Sequence[Folder]) -> list[Folders]:
    """Those in each of several folders of one split, as in LoveDA's Train/Urban/images_png."""
    if all(len(each.holders) == 1 and _IMAGE_WORD.search(each.holders[0].name) for each in folders):
        return [Folders(each.path, None) for each in folders]
    pairs = [pair for each in folders if (pair := _images_and_masks(each.holders))]
    return pairs if len(pairs) == len(folders) else []


def _named_pair(folders: Sequence[Folder], masks_name: str) -> Folders | None:
    masks = [each for each in folders if each.name == masks_name]
    images = [each for each in folders if each.name != masks_name]
    if len(images) > 1:
        images = [each for each in images if _IMAGE_WORD.search(each.name)]
    return Folders(images[0].path, masks[0].path) if len(images) == len(masks) == 1 else None


def _in_split_folders(path: Path, masks: Path) -> PairLayout | None:
    """Where ``masks`` is SPLIT/NAME below ``path``, each split's masks are in its own NAME."""
    root = descend(path, lambda at, _: real_path(at) == real_path(masks.absolute().parent.parent))
    folders = _by_split(root, _image_folders(root), masks.name) if root else []
    return PairLayout(root, root, folders) if root and folders else None
