"""Images with masks, as a source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import boundaries
from shardsmith.core.errors import DataError
from shardsmith.core.index import SPLITS, Skipped, Source, consecutive
from shardsmith.core.parallel import Pool
from shardsmith.core.params import option
from shardsmith.core.progress import counted, log
from shardsmith.formats.base import Format
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.layout import (
    PairLayout,
    find_layout,
    is_known_root,
    plain_layout,
)
from shardsmith.formats.pairs.matching import Pairing, pair_folders
from shardsmith.formats.pairs.splits import own_splits, require_training_split
from shardsmith.formats.pairs.store import PairFiles
from shardsmith.formats.params import ListParams, ReadParams
from shardsmith.formats.scan import ScanOptions
from shardsmith.images.sniff import (
    IMAGE_EXTENSIONS,
    TORCHVISION_EXTENSIONS,
)
from shardsmith.storage.files import real_path
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import (
    Contents,
    count_files,
    list_files,
    require_folder,
)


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
    pairing = Pairing()
    extensions = TORCHVISION_EXTENSIONS if as_v1 else IMAGE_EXTENSIONS
    for folders in layout.folders:
        pair_folders(layout, folders, extensions, pairing)
    if as_v1:
        splits = {"train": sorted(pairing.masks_of)}
    else:
        splits = own_splits(path, layout, pairing, params.split_lists, pooled)
    if pooled:
        splits = {"train": sorted(name for names in splits.values() for name in names)}
    require_training_split(layout, splits)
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


def _source(
    path: Path, layout: PairLayout, pairing: Pairing, splits: dict[str, list[str]]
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
            listed_in=(*pairing.tables, *filter(None, [layout.names_file])),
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
