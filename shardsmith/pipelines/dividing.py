"""The steps that `split` and `sweep` share: index, filter, hold out, partition."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, bullets, inline
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, option
from shardsmith.core.progress import log
from shardsmith.engine.job import BuildParams
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.pipelines.partitioning import draw_holdouts, draw_partition, read_partition
from shardsmith.pipelines.subsets import Subset, SubsetParams, subset_of
from shardsmith.policy.filters import Dropped, Filter, Filtered, apply_filters
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.sidecars.partition import PartitionFile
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
    return with_columns(source, division.metadata, [division.by, division.group_by])


def _warn_of_uncounted(path: Path, names: list[str]) -> None:
    if names:
        log.warning(
            "%s: torchvision would count %s, so its indices differ from partition.json's. "
            "Remove them from the source before using the indices there.",
            *(path, inline(names, 3)),
        )


def divide(params: DivisionParams, index: SampleIndex) -> PartitionFile:
    """Decide the place of every sample: dropped, held out, or on a client."""
    _require_lacking(index, val=params.val, test=params.test)
    filtered = apply_filters(index, params.filters())
    if params.from_partition:
        return _published(params.from_partition, params.clients, index, filtered)
    held = draw_holdouts(params, index, filtered.rows(index.splits["train"]))
    return replace(draw_partition(params, index, held), dropped=filtered.listed)


def _published(
    path: Path, clients: int | None, index: SampleIndex, filtered: Filtered
) -> PartitionFile:
    partition = read_partition(path, clients, index)
    _require_lacking(index, val=len(partition.val), test=len(partition.test))
    if not np.delete(filtered.is_kept[: partition.samples], partition.unused).all():
        raise DataError(
            f"{path}: uses samples that the class selection leaves out. "
            "Select what it was made with, or nothing."
        )
    return partition


def _require_lacking(index: SampleIndex, **held_out: float) -> None:
    for split, amount in held_out.items():
        if amount and index.splits.get(split):
            raise DataError(
                f"{index.path}: has a {split} split of its own, which is kept as it is, so no "
                f"other can be held out. Remove {split}, or name the training data alone."
            )
