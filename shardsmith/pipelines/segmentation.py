"""Divide images and their masks into splits and clients, and write them as shards."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shardsmith.core.arrays import Ragged
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError, bullets
from shardsmith.core.index import ClassName, SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, SEED, SHARE, between, option, options_of
from shardsmith.core.plan import Plan
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars, Written
from shardsmith.engine.summary import Summary
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.record import count_mask_classes
from shardsmith.formats.pairs.source import PairParams, PairSource, open_pairs
from shardsmith.formats.registry import outputs
from shardsmith.formats.tfrecord.writer import TFRecordOutput
from shardsmith.formats.writer import Output, OutputRequest, OutputSettings
from shardsmith.images.masks import IGNORE, PART_ORDERS, MaskReading, Palette, Turning
from shardsmith.pipelines.dividing import DivisionParams, divide
from shardsmith.pipelines.extending import ExtendParams
from shardsmith.pipelines.near_duplicates import with_duplicates
from shardsmith.pipelines.packing import META, PackParams, meta_text
from shardsmith.pipelines.partitioning import partition_text, warn_of_moves
from shardsmith.pipelines.pinning import pinned
from shardsmith.pipelines.protocols import DealParams
from shardsmith.pipelines.split import plan_of
from shardsmith.policy.duplicates import DuplicateParams
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.policy.shares import shuffled, split_by_shares
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile
from shardsmith.storage.content import with_digests
from shardsmith.tables.metadata import with_columns
from shardsmith.tables.palette import read_palette
from shardsmith.transforms.images import PixelParams
from shardsmith.transforms.segmentation import PairToFeatures, check_masks, mask_values
from shardsmith.transforms.surveys import has_only_greys, labels_in_masks, remembered

__all__ = ["Summary", "segmentation"]

_VAL, _SIZE = 0.05, 512
_BLACK_AND_WHITE = {0: 0, 255: 1}
_OF_DIVISION = {each.name for each in options_of(DivisionParams)}
# Those that the first release had too, and that every manifest therefore records.
_ALWAYS_RECORDED = ("seed", "val", "test")


@dataclass(frozen=True, kw_only=True)
class SegmentationParams(
    ExtendParams,
    PixelParams,
    PairParams,
    PackParams,
    DuplicateParams,
    DealParams,
    HoldoutParams,
    PartitionParams,
):
    source: Path = option(REQUIRED, "a dataset's root, or the folder of images", recorded="local")
    format: Literal["tfrecord", "webdataset", "parquet", "huggingface"] = option(
        "tfrecord", "tfrecord holds raw pixels; the others hold image files", released="tfrecord"
    )
    size: int | None = option(
        None,
        f"stretch both to a square of this side (default: {_SIZE} for tfrecord, else as they are)",
        between(1, 8192),
        common=True,
    )
    val: float | None = option(  # type: ignore[assignment]
        None,
        f"the share for validation (default: {_VAL}, unless the source has such a split)",
        SHARE,
        common=True,
    )
    seed: int = option(0, "the seed of the partition, and of the records' order", SEED)
    exclude: Path | None = option(
        None,
        "a list of images to leave out, with a name or a glob on each line",
        recorded="file",
        metavar="FILE",
        released=None,
    )
    pool_splits: bool = option(False, "join the source's own splits", released=False)
    source_rules: Literal["v2", "v1"] = option(
        "v2", "v1 finds, turns and holds out pairs as the first release did", released="v1"
    )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("format", "tfrecord") == "tfrecord":
            given = {"size": _SIZE, **given}
        if not given.get("official_split"):
            return given
        if given.get("val") or given.get("test"):
            raise UsageError("official_split decides the splits, so val and test cannot be set.")
        return {**given, "val": 0}

    def check_together(self) -> None:
        self.division(default_val=_VAL if self.near_duplicates else 0)  # which checks itself
        if self.deal_test and self.pool_splits and not self.test:
            raise UsageError("pool_splits leaves no test split for deal_test. Set test.")
        self.check_meta("size", "num_classes")
        if self.palette and self.mask_values == "threshold":
            raise UsageError("palette does not apply where mask_values is threshold. Remove one.")
        if self.compression != "none" and self.format != "tfrecord":
            raise UsageError(f"compression does not apply to {self.format} output. Remove it.")
        if self.source_rules == "v1" and (given := self.changed(*self._of_division())):
            raise UsageError(f"{given[0]} does not apply where source_rules is v1. Remove one.")

    def _of_division(self) -> list[str]:
        """The names of the parameters that are shared with `split`, and new here."""
        names = (each.name for each in options_of(type(self)) if each.name in _OF_DIVISION)
        return [name for name in names if name not in (*_ALWAYS_RECORDED, "pool_splits")]

    def recorded(self) -> dict[str, Any]:
        unused = set(self._of_division()) - set(self.changed(*self._of_division()))
        return {name: value for name, value in super().recorded().items() if name not in unused}

    def division(self, default_val: float) -> DivisionParams:
        """These parameters as `split` would take them."""
        is_decided = self.val is not None or self.folds or self.from_partition
        val = (self.val or 0) if is_decided else default_val
        shared = {name: getattr(self, name) for name in (*self._of_division(), "seed", "test")}
        return DivisionParams(**shared, val=val)

    @property
    def turning(self) -> Turning:
        if self.exif == "apply":
            return "follow" if self.source_rules == "v1" else "own"
        return "never" if self.exif == "ignore" else "auto"


def segmentation(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the records to ``out``. ``options`` are the fields of `SegmentationParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: SegmentationParams, pool: Pool) -> Source:
    """The pairs. Where a scheme will divide them, each has its rarest class as its label."""
    is_v1 = params.source_rules == "v1"
    pairs = open_pairs(params.source, params, pooled=params.pool_splits, as_v1=is_v1)
    if params.official_split and not is_v1:
        pairs = pairs.with_splits(celebamask.official_splits(pairs))
    if not pairs.splits["train"]:
        bad = [f"{each.item}: {each.reason}" for each in pairs.rejected]
        raise DataError(f"{pairs.path}: has no pair for training.{bullets(bad)}")
    division = params.division(_default_val(params, pairs))
    if params.has_clients and not params.from_partition:
        pairs = _with_rarest_classes(
            pairs, transform_of(params, pairs, pool), params.deal_test, pool
        )
    numeric = [params.by] if params.partition == "continuous" else []
    source = with_columns(pairs, params.metadata, [params.by, params.group_by], numeric)
    source = with_duplicates(source, params, pool)
    return with_digests(source, pool) if division.needs_digests and not is_v1 else source


def _default_val(params: SegmentationParams, index: SampleIndex) -> float:
    """Zero where the source has its own, or is too small to spare one pair.

    A new version goes by the size of the old one, or growing would change a parameter.
    """
    is_small = len(index.splits["train"]) * _VAL < 1
    if params.extend and params.old.parameters:
        is_small = not params.old.parameters.get("val")
    return 0 if index.splits.get("val") or is_small else _VAL


def _with_rarest_classes(
    source: PairSource, transform: PairToFeatures, tests_too: bool, pool: Pool
) -> PairSource:
    """Label each training pair with that class of its mask which the fewest of them have."""
    training = source.rows("train")
    rows = np.concatenate([training, source.rows("test")]) if tests_too else training
    held = labels_in_masks(source, rows, transform, pool)
    counts = Counter(label for labels in held[: len(training)] for label in labels)
    background = IGNORE if source.layout.renumbers else 0
    labels = np.full(len(source), background, np.uint8)
    for row, own in zip(rows.tolist(), held, strict=True):
        classes = (label for label in own if label in counts and label not in (background, IGNORE))
        labels[row] = min(classes, key=counts.__getitem__, default=background)
    entries = mask_classes(source, transform, sorted(counts))
    return replace(
        source, labels=labels, classes={e.label: ClassName(e.source, e.name) for e in entries}
    )


def choose(params: SegmentationParams, index: SampleIndex) -> PartitionFile:
    """Hold out and partition as `split` does. Only the scheme sees the labels."""
    division = params.division(_default_val(params, index))
    unlabelled = replace(index, labels=np.zeros_like(index.labels), classes={})
    if params.source_rules == "v2":
        return divide(division, unlabelled, for_scheme=index)
    held = split_by_shares(shuffled(len(index), params.seed), division.val, division.test)
    if params.official_split:
        official = np.array(celebamask.official_splits(index))
        held = {split: np.flatnonzero(official == split) for split in held}
    return replace(divide(DivisionParams(), unlabelled), val=held["val"], test=held["test"])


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
        is_raw=params.format == "tfrecord",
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
    params: SegmentationParams, source: Source, partition: PartitionFile, pool: Pool
) -> list[Job]:
    assert isinstance(source, PairSource)
    warn_of_moves(partition)
    transform = transform_of(params, source, pool)

    def sidecars(written: Written) -> Sidecars:
        check_masks(source.path, transform.reading, written.remarks)
        classes = mask_classes(source, transform, mask_values(written.remarks))
        count = count_mask_classes([each.label for each in classes])
        entries = {"size": params.size, "num_classes": count, **(params.meta or {})}
        files: dict[str, Iterable[bytes]] = {META: meta_text(written, entries)}
        if params.source_rules == "v2":
            labels = np.array(partition.scheme_labels) if partition.scheme_labels else None
            files[FILE_NAME] = partition_text(partition, written.dropped, labels)
        return Sidecars(classes, files)

    plan = _shuffled(plan_of(source, partition, source.labels), source, params.seed)
    dropped = partition.dropped_samples(source)
    output = replace(_output(params, source), standalone=len(partition.clients) > 0)
    job = Job(plan, output, sidecars, transform, dropped)
    if params.source_rules == "v1":
        return [job]
    # No shard is reused: the classes, and the checks of the masks, come from decoding them all.
    return [pinned(job, "segmentation", params, source, partition, pool)]


def _shuffled(plan: Plan, source: Source, seed: int) -> Plan:
    """The plan without labels, with each part in the order that a shuffle of all names gives."""
    by_name = np.array(sorted(range(len(source)), key=source.name), np.int64)
    rank = np.argsort(by_name[shuffled(len(source), seed)])
    parts = [rows[np.argsort(rank[rows])] for rows in Ragged(plan.rows, plan.bounds)]
    return Plan.of(plan.parts, parts, None)


def _output(params: SegmentationParams, source: Source) -> Output:
    if params.format == "tfrecord":
        return TFRecordOutput(
            max_records=params.max_per_file,
            index_name=None,
            compression=params.compression,
            content="segmentation",
            size=params.size,
        )
    settings = OutputSettings(size=params.size, max_per_file=params.max_per_file)
    request = OutputRequest(settings, source, (), None, content="segmentation")
    return outputs()[params.format].for_split(request)


def mask_classes(
    source: PairSource, transform: PairToFeatures, found: list[int]
) -> list[ClassEntry]:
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


PIPELINE = Pipeline(
    "segmentation",
    SegmentationParams,
    open_source,
    choose,
    plan_jobs,
    transform=lambda params, source, _, __, pool: transform_of(params, source, pool),
)
