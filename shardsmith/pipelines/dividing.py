"""The steps that `split` and `sweep` share: index, filter, hold out, partition."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, bullets, inline
from shardsmith.core.index import DIGEST, SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, option
from shardsmith.core.progress import log
from shardsmith.engine.job import BuildParams
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.pipelines.holdouts import draw_holdouts
from shardsmith.pipelines.partitioning import draw_partition, read_partition
from shardsmith.pipelines.subsets import Subset, SubsetParams, subset_of
from shardsmith.policy.filters import Dropped, Filter, Filtered, apply_filters
from shardsmith.policy.partition_params import (
    HoldoutParams,
    PartitionParams,
    refuse_together,
    require_with,
)
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.storage.content import content_digests
from shardsmith.storage.loose import LooseFiles
from shardsmith.tables.class_list import SOURCE_LABEL_BASE
from shardsmith.tables.columns import with_columns


@dataclass(frozen=True, kw_only=True)
class ClassParams(SubsetParams):
    class_seed: int = option(0, "the seed of the classes", SEED, aliases=("dseed",))
    source_label_base: Literal[0, 1] | None = SOURCE_LABEL_BASE

    @property
    def selects(self) -> bool:
        return self.classes is not None or self.num_classes is not None

    def subset(self, index: SampleIndex) -> Subset:
        return subset_of(self, index, self.class_seed, self.source_label_base)

    def drop_other_classes(self, index: SampleIndex, rows: Ints) -> Iterator[Dropped]:
        """The filter for `classes`, `num_classes` and `per_class`."""
        outside = np.delete(index.rows("train"), self.subset(index).rows)
        yield Dropped(outside, "is outside the class selection", is_listed=False)


@dataclass(frozen=True, kw_only=True)
class DivisionParams(ClassParams, HoldoutParams, PartitionParams):
    """What decides the partition."""

    def check_together(self) -> None:
        super().check_together()
        require_with(self, "test_values", "by")
        for name in ("val", "test", "folds", "test_values"):
            refuse_together(self, "from_partition", name, "the file fixes the holdouts too")

    @property
    def read_elsewhere(self) -> tuple[str, ...]:
        return ("by",) if self.test_values else ()

    @property
    def needs_digests(self) -> bool:
        """Whether a holdout is drawn, which goes by the images' content."""
        return bool(self.folds or self.test_values)

    def filters(self) -> list[Filter]:
        """The filters that these parameters ask for, in the order in which they run."""
        return [self.drop_other_classes] if self.selects or self.per_class else []


@dataclass(frozen=True, kw_only=True)
class IndexParams(AnySourceParams, BuildParams):
    """With the columns that are named, what decides the label index."""


def open_with_columns(params: IndexParams, division: DivisionParams, pool: Pool) -> Source:
    source = open_any(params, pool)
    if source.rejected and not source.splits.get("train"):
        bad = [f"{each.item}: {each.reason}" for each in source.rejected]
        raise DataError(f"{source.path}: has no training sample that can be read:{bullets(bad)}")
    if isinstance(source.store, LooseFiles):
        skipped = [each.item for each in source.rejected if params.on_error == "skip"]
        _warn_of_uncounted(source.path, [*source.store.listing.litter, *skipped])
    source = with_columns(source, division.metadata, [division.by, division.group_by])
    return _with_digests(source, division, pool) if division.needs_digests else source


def _with_digests(source: Source, params: DivisionParams, pool: Pool) -> Source:
    """Hash the training samples of the chosen classes, which may be few of many."""
    rows, digests = params.subset(source).rows, np.zeros(len(source), DIGEST)
    digests[rows] = content_digests(source, rows, pool)
    return replace(source, digests=digests)


def _warn_of_uncounted(path: Path, names: list[str]) -> None:
    if names:
        log.warning(
            "%s: torchvision would count %s, so its indices differ from partition.json's. "
            "Remove them from the source before using the indices there.",
            *(path, inline(names, 3)),
        )


def divide(params: DivisionParams, index: SampleIndex) -> PartitionFile:
    """Decide the place of every sample: dropped, held out, or on a client."""
    _require_lacking(index, "val", params.changed("val", "folds"))
    _require_lacking(index, "test", params.changed("test", "test_values"))
    filtered = apply_filters(index, params.filters())
    if params.from_partition:
        return _published(params.from_partition, params.clients, index, filtered)
    held = draw_holdouts(params, index, filtered.rows(index.splits["train"]), params.by)
    dropped = filtered.listed | {
        "shares a group or its content with a test sample": held.tied_to_test
    }
    dropped = {reason: rows for reason, rows in dropped.items() if len(rows)}
    return replace(draw_partition(params, index, held), dropped=dropped)


def _published(
    path: Path, clients: int | None, index: SampleIndex, filtered: Filtered
) -> PartitionFile:
    partition = read_partition(path, clients, index)
    for split, rows in (("val", partition.val), ("test", partition.test)):
        _require_lacking(index, split, ["from_partition"] if len(rows) else [])
    if not np.delete(filtered.is_kept[: partition.samples], partition.unused).all():
        raise DataError(
            f"{path}: uses samples that the class selection leaves out. "
            "Select what it was made with, or nothing."
        )
    return partition


def _require_lacking(index: SampleIndex, split: str, asked_by: list[str]) -> None:
    if asked_by and index.splits.get(split):
        raise DataError(
            f"{index.path}: has a {split} split of its own, which is kept as it is, so no "
            f"other can be held out. Remove {asked_by[0]}, or name the training data alone."
        )
