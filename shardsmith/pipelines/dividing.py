"""The steps that `split` and `sweep` share: index, filter, hold out, partition."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, UsageError, inline, located
from shardsmith.core.index import DIGEST, SampleIndex, Skipped, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import SEED, option, options_of
from shardsmith.core.progress import log
from shardsmith.engine.job import BuildParams
from shardsmith.formats.detect import AnySourceParams, open_any, require_training
from shardsmith.pipelines.extending import REFUSED, ExtendParams, extend_classes, extend_partition
from shardsmith.pipelines.holdouts import draw_holdouts, require_every_class
from shardsmith.pipelines.migration import with_order_digest, with_v1_rows
from shardsmith.pipelines.near_duplicates import with_duplicates
from shardsmith.pipelines.partitioning import draw_partition, load_partition, read_partition
from shardsmith.pipelines.protocols import (
    ProtocolParams,
    add_noise,
    cut_tail,
    deal_test,
    name_clients,
    pooled,
)
from shardsmith.pipelines.subsets import SubsetParams, classes_of
from shardsmith.policy.classes import training_rows
from shardsmith.policy.duplicates import DuplicateParams, drop_duplicates
from shardsmith.policy.filters import Dropped, Filter, apply_filters
from shardsmith.policy.partition_params import (
    HoldoutParams,
    PartitionParams,
    refuse_together,
    require_with,
)
from shardsmith.sidecars.partition import PartitionFile, labels_digest
from shardsmith.storage.content import content_digests
from shardsmith.storage.loose import LooseFiles
from shardsmith.tables.class_list import SOURCE_LABEL_BASE
from shardsmith.tables.exclusions import excluded
from shardsmith.tables.metadata import with_columns
from shardsmith.transforms.surveys import undecodable


@dataclass(frozen=True, kw_only=True)
class FilterParams(DuplicateParams, SubsetParams):
    """Which samples take part."""

    class_seed: int = option(0, "the seed of the classes", SEED, aliases=("dseed",))
    source_label_base: Literal[0, 1] | None = SOURCE_LABEL_BASE
    exclude: Path | None = option(
        None,
        "a list of samples to leave out, with a name or a glob on each line",
        recorded="file",
        metavar="FILE",
        released=None,
    )

    @property
    def selects(self) -> bool:
        return self.classes is not None or self.num_classes is not None

    def chosen_classes(self, index: SampleIndex) -> list[int]:
        """The source's labels, in the order of the new ones."""
        return classes_of(self, index, self.class_seed, self.source_label_base)


@dataclass(frozen=True, kw_only=True)
class DivisionParams(ExtendParams, FilterParams, ProtocolParams, HoldoutParams, PartitionParams):
    """What decides the partition."""

    def check_together(self) -> None:
        super().check_together()
        require_with(self, "test_values", "by")
        drawn = ("exclude", "duplicates", "val", "test", "folds", "test_values")
        for name in (*drawn, *(each.name for each in options_of(ProtocolParams))):
            refuse_together(
                self, "from_partition", name, "the file fixes the holdouts and the rest"
            )
        if self.near_duplicates and not self.needs_digests:
            raise UsageError(
                "near_duplicates is set, but nothing is held out or dropped. "
                "Set duplicates to drop, or give val, test, folds or client_test."
            )
        for name, why in REFUSED.items():
            refuse_together(self, "extend", name, why)
        if self.duplicates == "drop":
            why = "a new image could be kept, and an old one dropped as its duplicate"
            refuse_together(self, "extend", "near_duplicates", why)
        refuse_together(self, "deal_test", "client_test", "both make the clients' test sets")
        refuse_together(self, "deal_test", "test_values", "those values go to no client")
        if self.deal_test and self.pool_splits and not self.test:
            raise UsageError(
                "pool_splits leaves no test split for deal_test. Use client_test, or set test."
            )
        for name in self.changed("deal_test", "noisy_clients", "rotate"):
            if not self.has_clients:
                raise UsageError(f"{name} is set, but clients is missing. Give their number.")

    @property
    def read_elsewhere(self) -> tuple[str, ...]:
        return ("by",) if self.test_values else ()

    @property
    def needs_digests(self) -> bool:
        """Whether a step goes by the images' content."""
        return (
            self.draws_holdouts
            or bool(self.client_test or self.extend)
            or self.duplicates == "drop"
        )

    def filters(self) -> list[Filter]:
        """The filters that these parameters ask for, in the order in which they run."""
        filters: list[Filter] = []
        if self.exclude:
            filters.append(functools.partial(excluded, self.exclude))
        if self.duplicates == "drop":
            filters.append(drop_duplicates)
        return filters

    def to_divide(self, index: SampleIndex) -> SampleIndex:
        """The index whose training split is divided: with pool_splits, that is every row."""
        return pooled(index) if self.pool_splits else index


@dataclass(frozen=True, kw_only=True)
class IndexParams(AnySourceParams, BuildParams):
    """With the columns that are named, what decides the label index."""


def open_with_columns(
    params: IndexParams, divisions: Sequence[DivisionParams], pool: Pool
) -> Source:
    """Index the source for ``divisions``, which filter it alike but may name other columns."""
    division = divisions[0]
    source = open_any(params, pool)
    require_training(source)
    if isinstance(source.store, LooseFiles):
        skipped = [each.item for each in source.rejected if params.on_error == "skip"]
        _warn_of_uncounted(source.path, [*source.store.listing.ignored, *skipped])
    numeric = {each.by for each in divisions if each.partition == "continuous"}
    names = [*dict.fromkeys(each.by for each in divisions), division.group_by]
    if division.from_partition and division.metadata:  # some formats store these columns
        used = load_partition(division.from_partition).parameters
        names = [name for key in ("by", "group_by") if isinstance(name := used.get(key), str)]
    source = with_columns(source, division.metadata, names, numeric, params.takes_labels_as_written)
    source = with_order_digest(source)
    if division.from_partition:
        source = with_v1_rows(source, params, division.from_partition, pool)
    if division.needs_digests:
        source = _with_content(source, division, params.on_error == "skip", pool)
    return with_duplicates(source, division, pool)


def _with_content(source: Source, params: DivisionParams, may_skip: bool, pool: Pool) -> Source:
    """Hash the training samples of the chosen classes, which may be few of many.

    Images that will be skipped are found now, or a holdout could take a class's only sound one.
    """
    index, digests = params.to_divide(source), np.zeros(len(source), DIGEST)
    rows = training_rows(index, params.chosen_classes(index), None)
    hashed = np.arange(len(source)) if params.extend else rows
    digests[hashed] = content_digests(source, hashed, pool)
    bad = sorted(undecodable(source, rows, pool).items()) if may_skip and not source.pixels else []
    rejected = [*source.rejected, *(Skipped(source.name(row), reason) for row, reason in bad)]
    return replace(source, digests=digests, rejected=rejected, bad_rows=[row for row, _ in bad])


def _warn_of_uncounted(path: Path, names: list[str]) -> None:
    if names:
        log.warning(
            "%s: torchvision would count %s, so its indices differ from partition.json's. "
            "Remove them from the source before using the indices there.",
            *(path, inline(names, 3)),
        )


def divide(
    params: DivisionParams, source: SampleIndex, for_scheme: SampleIndex | None = None
) -> PartitionFile:
    """Decide the place of every sample: dropped, held out, or on a client.

    ``for_scheme`` is the same index with other labels, which only the partitioner is to see.
    """
    if params.from_partition:
        return _published(params.from_partition, params, source)
    index = params.to_divide(source)
    _require_lacking(index, "val", params.changed("val", "folds"))
    _require_lacking(index, "test", params.changed("test", "test_values"))
    classes = params.chosen_classes(index)
    filters = [*params.filters(), _class_filter(params, index, classes), _bad_rows]
    filtered = apply_filters(source, filters)
    rows = filtered.rows(index.splits["train"])
    if filtered.listed or index.bad_rows:
        with located(index.path):
            whole, cause = training_rows(index, classes, None), "dropping or skipping samples"
            require_every_class(index, whole, rows, cause, "Keep some")
    if params.extend:
        kept = filtered.rows(range(len(index)))
        partition = extend_partition(params, index, for_scheme or index, kept)
        if for_scheme is None:
            table = extend_classes(params.old, index, classes if params.selects else None)
            partition = replace(partition, classes=table)
    else:
        links = [] if index.near_groups is None else [index.near_groups]
        held = draw_holdouts(params, index, rows, params.by, links)
        if params.long_tail:
            held = cut_tail(held, index, classes, params.long_tail, params.seed)
        partition = replace(draw_partition(params, for_scheme or index, held), dropped=held.dropped)
        rows = held.train
    dropped = {why: own for why, own in (filtered.listed | partition.dropped).items() if len(own)}
    digest = labels_digest(index.labels_of("train"))
    partition = replace(
        partition, labels_digest=digest, order_digest=source.order_digest, dropped=dropped
    )
    with located(index.path):
        partition = _with_protocols(partition, params, for_scheme or index, rows)
    if partition.last_index >= partition.samples:
        partition = replace(partition, all_labels_digest=labels_digest(index.labels))
    if for_scheme and partition.clients:
        seen = for_scheme.labels[: None if params.deal_test else partition.samples]
        partition = replace(partition, scheme_labels=seen.tolist())
    return partition


def _class_filter(params: FilterParams, index: SampleIndex, classes: list[int]) -> Filter:
    """The filter for classes, num_classes and per_class, on the training split of ``index``."""

    def drop(_: SampleIndex, rows: Ints) -> Iterator[Dropped]:
        if params.selects or params.per_class:
            with located(index.path):
                kept = training_rows(index, classes, params.per_class, rows)
            outside = np.delete(index.rows("train"), kept)
            yield Dropped(outside, "is outside the class selection", is_listed=False)

    return drop


def _bad_rows(index: SampleIndex, _: Ints) -> Iterator[Dropped]:
    """The manifest names these as skipped."""
    yield Dropped(np.array(index.bad_rows, np.int64), "is a bad item", is_listed=False)


def _with_protocols(
    partition: PartitionFile, params: DivisionParams, index: SampleIndex, training: Ints
) -> PartitionFile:
    """Add what follows from the partition: the clients' values and test sets, noise, rotation."""
    by = params.by if params.partition == "natural" else None
    if by:
        partition = name_clients(partition, index, by)
    if params.deal_test:
        partition = deal_test(partition, index, by, params.seed)
    if params.label_noise:
        partition = add_noise(partition, index, training, params, params.seed)
    used = params.part(ProtocolParams).recorded()
    if params.test_values:
        used["by"] = params.by
    if params.long_tail or params.label_noise:
        used["seed"] = params.seed
    angles = itertools.islice(itertools.cycle(params.rotate or ()), len(partition.clients))
    return replace(partition, parameters=partition.parameters | used, rotations=list(angles))


def _published(path: Path, params: DivisionParams, source: SampleIndex) -> PartitionFile:
    partition = read_partition(path, params.clients, source)
    index = pooled(source) if partition.is_pooled else source
    for split, rows in (("val", partition.val), ("test", partition.test)):
        _require_lacking(index, split, ["from_partition"] if len(rows) else [])
    used = np.delete(np.arange(partition.samples), partition.unused)
    chosen = training_rows(index, params.chosen_classes(index), None)
    most = np.unique(index.labels[used], return_counts=True)[1].max(initial=0)
    if not np.isin(used, chosen).all() or most > (params.per_class or most):
        raise DataError(
            f"{path}: uses samples that the class selection leaves out. "
            "Select what it was made with, or nothing."
        )
    return partition


def _require_lacking(index: SampleIndex, split: str, asked_by: list[str]) -> None:
    if asked_by and index.splits.get(split):
        raise DataError(
            f"{index.path}: has a {split} split of its own, which is kept as it is, so no "
            f"other can be held out. Remove {asked_by[0]}, or join the splits with pool_splits."
            + " For a partition of the first release, give --source-rules v1."
            * (asked_by == ["from_partition"])
        )
