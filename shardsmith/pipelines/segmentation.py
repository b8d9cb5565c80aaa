"""Pack images and their masks into TFRecords of raw pixels."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, SHARE, between, option, require_training_share
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars, Written
from shardsmith.engine.summary import Summary
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.source import PairParams, PairSource, open_pairs
from shardsmith.formats.series import SPLITS
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.images.masks import IGNORE, PART_ORDERS, MaskReading, MaskValues, Palette, Turning
from shardsmith.pipelines.packing import META, PackParams, meta_text, plan_of
from shardsmith.policy.shares import shuffled, split_by_shares
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.tables.palette import read_palette
from shardsmith.transforms.images import PixelParams
from shardsmith.transforms.segmentation import PairToFeatures, check_masks, mask_values
from shardsmith.transforms.surveys import has_only_greys, remembered

__all__ = ["Summary", "segmentation"]

_VAL = 0.05
_BLACK_AND_WHITE = {0: 0, 255: 1}


@dataclass(frozen=True, kw_only=True)
class SegmentationParams(PixelParams, PairParams, PackParams):
    source: Path = option(REQUIRED, "a dataset's root, or the folder of images", recorded="local")
    size: int = option(
        512, "the side of the square that both are stretched to", between(1, 8192), common=True
    )
    val: float | None = option(  # type: ignore[assignment]
        None,
        f"the share for validation (default: {_VAL}, unless the source has such a split)",
        SHARE,
        common=True,
    )
    pool_splits: bool = option(False, "join the source's own splits", released=False)
    source_rules: Literal["v2", "v1"] = option(
        "v2", "v1 finds, pools and turns masks as version 1 did", released="v1"
    )
    exif: Literal["auto", "apply", "ignore"] = option(
        "auto", "turn each file by its own EXIF tag, or none; auto goes by the sizes"
    )
    mask_values: MaskValues = option(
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

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("official_split"):
            return given
        if given.get("val") or given.get("test"):
            raise UsageError("official_split decides the splits, so val and test cannot be set.")
        return {**given, "val": 0}

    def check_together(self) -> None:
        require_training_share(_VAL if self.val is None else self.val, self.test)
        self.check_meta("size", "num_classes")
        if self.palette and self.mask_values == "threshold":
            raise UsageError("palette does not apply where mask_values is threshold. Remove one.")

    @property
    def turning(self) -> Turning:
        if self.exif == "apply":
            return "follow" if self.source_rules == "v1" else "own"
        return "never" if self.exif == "ignore" else "auto"


def segmentation(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the records to ``out``. ``options`` are the fields of `SegmentationParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: SegmentationParams, _: Pool) -> Source:
    is_v1 = params.source_rules == "v1"
    source = open_pairs(params.source, params, pooled=params.pool_splits, as_v1=is_v1)
    return celebamask.with_official_splits(source) if params.official_split else source


def choose(params: SegmentationParams, index: SampleIndex) -> dict[str, Ints]:
    """The rows of each split, shuffled. The source's own splits stay as they are."""
    order = shuffled(len(index), params.seed)
    if params.official_split:
        official = index.columns[celebamask.SPLIT_COLUMN]
        return {split: order[[official[row] == split for row in order]] for split in SPLITS}
    own = {split: order[np.isin(order, index.rows(split))] for split in SPLITS}
    for split, share in (("val", params.val), ("test", params.test)):
        if share and len(own[split]):
            raise DataError(
                f"{index.path}: has a {split} split of its own, which is kept as it is, so no "
                f"other can be held out. Remove {split}, or give --pool-splits."
            )
    val = _VAL * (not len(own["val"])) if params.val is None else params.val
    drawn = split_by_shares(own["train"], val, params.test)
    return {s: own[s] if s != "train" and len(own[s]) else drawn[s] for s in SPLITS}


def transform_of(params: SegmentationParams, source: Source, pool: Pool) -> PairToFeatures:
    assert isinstance(source, PairSource)
    has_parts = source.layout.has_parts
    if has_parts and params.palette:
        raise UsageError("palette does not apply to CelebAMask-HQ's parts. Remove it.")
    if not has_parts and params.mask_order != "celebamask":
        raise UsageError("mask_order applies only to CelebAMask-HQ's parts. Remove it.")
    palette = read_palette(params.palette) if params.palette else None
    relabel = _relabel(source, palette, pool) if params.mask_values == "auto" else None
    return PairToFeatures(
        size=params.size,
        resize=params.resize,
        decoding=params.decoding("ignore" if params.exif == "ignore" else "apply"),
        reading=MaskReading(
            values=params.mask_values, palette=palette, relabel=relabel, turning=params.turning
        ),
        part_order=params.mask_order if has_parts else None,
    )


def _relabel(source: PairSource, palette: Palette | None, pool: Pool) -> dict[int, int] | None:
    """The label of each number in the masks, unless the numbers are the labels.

    They are greys if all in the whole set are colours of the palette, or else black and white.
    """
    layout = source.layout
    if palette:
        greys = {r: label for (r, g, b), label in palette.labels.items() if r == g == b}
        if all(grey == label for grey, label in greys.items()):
            return None
    elif layout.renumbers:
        return {number: label for label, number in enumerate(layout.names)}
    elif layout.has_parts or len(layout.names) > len(_BLACK_AND_WHITE):
        return None
    else:
        greys = _BLACK_AND_WHITE
    find = functools.partial(has_only_greys, source.store.masks, set(greys), palette, pool)
    rows = np.arange(len(source))
    return greys if remembered("greys", source, rows, pool, (greys, bool(palette)), find) else None


def plan_jobs(
    params: SegmentationParams, source: Source, rows: dict[str, Ints], pool: Pool
) -> list[Job]:
    assert isinstance(source, PairSource)
    transform = transform_of(params, source, pool)
    output = TFRecordOutput(
        max_records=params.max_per_file,
        index_name=None,
        compression=params.compression,
        content="segmentation",
        size=params.size,
    )

    def sidecars(written: Written) -> Sidecars:
        check_masks(source.path, transform.reading, written.remarks)
        classes = _classes(source, transform, mask_values(written.remarks))
        count = _class_count([each.label for each in classes])
        entries = {"size": params.size, "num_classes": count, **(params.meta or {})}
        return Sidecars(classes, {META: meta_text(written, entries)})

    return [Job(plan_of(rows), output, sidecars, transform)]


def _classes(source: PairSource, transform: PairToFeatures, found: list[int]) -> list[ClassEntry]:
    """Each label that has a name or was ``found`` in a mask, with its number in the source."""
    reading = transform.reading
    labels = {} if reading.palette else reading.relabel or {}
    names = {labels.get(number, number): name for number, name in source.layout.names.items()}
    if reading.palette:
        names = reading.palette.names
    elif transform.part_order:
        names = dict(enumerate(("background", *PART_ORDERS[transform.part_order])))
    numbers = {label: number for number, label in labels.items()}
    return [ClassEntry(n, numbers.get(n, n), names.get(n)) for n in sorted({*names, *found})]


def _class_count(labels: list[int]) -> int:
    """255 means "ignore" beside other classes, and "foreground" beside the background alone."""
    count = max((label + 1 for label in labels if label != IGNORE), default=0)
    return max(count, 2) if IGNORE in labels else count


PIPELINE = Pipeline("segmentation", SegmentationParams, open_source, choose, plan_jobs)
