"""The first two steps of `split` and `sweep`: index any source, and divide it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from shardsmith.core.errors import DataError, bullets, inline
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, option
from shardsmith.core.progress import log
from shardsmith.engine.job import BuildParams
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.pipelines.partitioning import partition_of
from shardsmith.pipelines.subsets import Subset, SubsetParams, subset_of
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


@dataclass(frozen=True, kw_only=True)
class DivisionParams(ClassParams, HoldoutParams, PartitionParams):
    """What decides the partition."""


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
    _require_lacking(index, val=params.val, test=params.test)
    subset = params.subset(index)
    holdouts = params.part(HoldoutParams)
    partition = partition_of(params.part(PartitionParams), holdouts, index, subset.rows)
    if params.from_partition:
        _require_lacking(index, val=len(partition.val), test=len(partition.test))
        is_stray = np.ones(partition.samples, bool)
        is_stray[partition.unused] = is_stray[subset.rows] = False
        if is_stray.any():
            raise DataError(
                f"{params.from_partition}: uses samples that the class selection leaves out. "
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
