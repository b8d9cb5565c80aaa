"""The first two steps of `split` and `sweep`: index any source, and divide it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shardsmith.build.engine.job import BuildParams
from shardsmith.core.errors import DataError, inline
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, option
from shardsmith.core.progress import log
from shardsmith.core.source import Source, Table
from shardsmith.formats.partition import PartitionFile
from shardsmith.pipelines.partitioning import partition_of
from shardsmith.pipelines.subsets import Subset, SubsetParams, subset_of
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.sources.columns import with_columns
from shardsmith.sources.detect import AnySourceParams, open_any
from shardsmith.sources.files.loose import LooseFiles


@dataclass(frozen=True, kw_only=True)
class ClassParams(SubsetParams):
    class_seed: int = option(0, "the seed of the classes", SEED, aliases=("dseed",))
    source_label_base: Literal[0, 1] | None = option(
        None, "the source's first label, to place WordNet ids where its records lack them"
    )

    @property
    def selects(self) -> bool:
        return self.classes is not None or self.num_classes is not None

    def subset(self, table: Table) -> Subset:
        return subset_of(self, table, self.class_seed, self.source_label_base)


@dataclass(frozen=True, kw_only=True)
class DivisionParams(ClassParams, HoldoutParams, PartitionParams):
    """What decides the partition."""


@dataclass(frozen=True, kw_only=True)
class IndexParams(AnySourceParams, BuildParams):
    """With the columns that are named, what decides the label index."""


def open_source(params: IndexParams, division: DivisionParams, pool: Pool) -> Source:
    source = open_any(params, pool)
    if isinstance(source.store, LooseFiles) and (litter := source.store.listing.litter):
        log.warning(
            "%s: torchvision would count %s, so its indices differ from partition.json's. "
            "Delete such litter before using them.",
            *(source.path, inline(litter, 3)),
        )
    return with_columns(source, division.metadata, [division.by, division.group_by])


def divide(params: DivisionParams, table: Table) -> PartitionFile:
    subset = params.subset(table)
    holdouts = params.part(HoldoutParams)
    partition = partition_of(params.part(PartitionParams), holdouts, table, subset.rows)
    for split, held in (("val", partition.val), ("test", partition.test)):
        if len(held) and len(table.rows(split)):
            raise DataError(
                f"{table.path}: has a {split} split of its own, which is kept as it is, so no "
                f"other can be held out. Remove {split}, or name the training data alone."
            )
    used = np.delete(np.arange(partition.samples), partition.unused)
    if params.from_partition and not np.isin(used, subset.rows).all():
        raise DataError(
            f"{params.from_partition}: uses samples that the class selection leaves out. "
            "Select what it was made with, or nothing."
        )
    return partition
