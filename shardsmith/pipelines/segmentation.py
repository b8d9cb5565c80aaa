"""Pack images and their masks into TFRecords of raw pixels."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from shardsmith.core.arrays import Ints
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, between, option
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars, Written
from shardsmith.engine.summary import Summary
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.source import folders_of, open_pairs
from shardsmith.formats.series import SPLITS
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.images.decode import Exif
from shardsmith.images.masks import PART_ORDERS
from shardsmith.images.resize import Resize
from shardsmith.pipelines.packing import META, PackParams, meta_text, plan_of
from shardsmith.policy.shares import shuffled, split_by_shares
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.tables.palette import read_palette
from shardsmith.transforms.images import EXIF, RESIZE
from shardsmith.transforms.segmentation import PairToFeatures, mask_values, warn_of_masks

__all__ = ["Summary", "segmentation"]

_IGNORE = 255


@dataclass(frozen=True, kw_only=True)
class SegmentationParams(PackParams):
    source: Path = option(
        REQUIRED, "the folder of images, or the root of CelebAMask-HQ", recorded="local"
    )
    masks: Path | None = option(None, "the folder of masks", recorded="local", metavar="FOLDER")
    size: int = option(512, "the side of the square that both are stretched to", between(1, 8192))
    resize: Resize = RESIZE
    exif: Exif = EXIF
    mask_order: Literal["celebamask", "bisenet"] = option(
        "celebamask", "the numbering of CelebAMask-HQ's parts"
    )
    palette: Path | None = option(
        None, "for coloured masks: a CSV of label, name, r, g, b", recorded="file", metavar="FILE"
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
        super().check_together()
        self.refuse_in_meta("size", "num_classes")


def segmentation(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the records to ``out``. ``options`` are the fields of `SegmentationParams`."""
    return build(PIPELINE, source, out, options)


def transform_of(params: SegmentationParams) -> PairToFeatures:
    has_parts = celebamask.holds_parts(folders_of(params.source, params.masks)[1])
    if has_parts and params.palette:
        raise UsageError("palette does not apply to CelebAMask-HQ's parts. Remove it.")
    if not has_parts and params.mask_order != "celebamask":
        raise UsageError("mask_order applies only to CelebAMask-HQ's parts. Remove it.")
    return PairToFeatures(
        size=params.size,
        resize=params.resize,
        exif=params.exif,
        palette=read_palette(params.palette) if params.palette else None,
        part_order=params.mask_order if has_parts else None,
    )


def open_source(params: SegmentationParams, _: Pool) -> Source:
    source = open_pairs(params.source, params.masks)
    return celebamask.with_official_splits(source) if params.official_split else source


def choose(params: SegmentationParams, index: SampleIndex) -> dict[str, Ints]:
    order = shuffled(len(index), params.seed)
    if params.official_split:
        official = index.columns[celebamask.SPLIT_COLUMN]
        return {split: order[[official[row] == split for row in order]] for split in SPLITS}
    return split_by_shares(order, params.val, params.test)


def plan_jobs(
    params: SegmentationParams, source: Source, rows: dict[str, Ints], _: Pool
) -> list[Job]:
    transform = transform_of(params)
    output = TFRecordOutput(
        max_records=params.max_per_file,
        index_name=None,
        compression=params.compression,
        content="segmentation",
        size=params.size,
    )
    return [Job(plan_of(rows), output, functools.partial(_sidecars, params, transform), transform)]


def _sidecars(params: SegmentationParams, transform: PairToFeatures, written: Written) -> Sidecars:
    warn_of_masks(params.source, written.remarks)
    names = transform.palette.names if transform.palette else {}
    if transform.part_order:
        names = dict(enumerate(("background", *PART_ORDERS[transform.part_order])))
    values = sorted({*names, *mask_values(written.remarks)})
    entries = {"size": params.size, "num_classes": _class_count(values), **(params.meta or {})}
    classes = [ClassEntry(value, value, names.get(value)) for value in values]
    return Sidecars(classes, {META: meta_text(written, entries)})


def _class_count(values: list[int]) -> int:
    """255 means "ignore" beside other classes, and "foreground" beside the background alone."""
    count = max((value + 1 for value in values if value != _IGNORE), default=0)
    return max(count, 2) if _IGNORE in values else count


PIPELINE = Pipeline("segmentation", SegmentationParams, open_source, choose, plan_jobs)
