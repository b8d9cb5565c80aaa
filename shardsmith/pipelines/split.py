"""Any source, by any partition scheme, into any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.sequences import Computed, Ragged
from shardsmith.engine.build import build_from_options
from shardsmith.engine.job import Annex, Job, Pipeline, Written
from shardsmith.engine.plan import Part, Plan, client_folder
from shardsmith.engine.summary import Summary
from shardsmith.formats.folder.writer import FolderSink
from shardsmith.formats.indices import IndicesSink
from shardsmith.pipelines.dividing import DivisionParams, IndexParams, divide, open_with_columns
from shardsmith.pipelines.outputs import OutputParams, format_of, sink_of, transform_of
from shardsmith.pipelines.partitioning import partition_text, warn_of_moves
from shardsmith.policy.classes.select import new_labels, training_classes
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile
from shardsmith.transforms.images import warn_of_orientation

__all__ = ["Summary", "split"]


@dataclass(frozen=True, kw_only=True)
class SplitParams(IndexParams, OutputParams, DivisionParams):
    def check_together(self) -> None:
        super().check_together()
        if self.from_partition and (self.val or self.test):
            raise UsageError("from_partition fixes the holdouts too. Remove val and test.")


def split(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the clients and holdouts to ``out``. ``options`` are the fields of `SplitParams`."""
    return build_from_options(PIPELINE, source, out, options)


def open_source(params: SplitParams, pool: Pool) -> Source:
    return open_with_columns(params, params, pool)


def plan_jobs(
    params: SplitParams, source: Source, partition: PartitionFile, pool: Pool
) -> list[Job]:
    warn_of_moves(partition)
    chosen_format = format_of(params, source)
    labels, classes = _labels(params, source, must_count_from_0=chosen_format == "folder")
    parts, held = _parts(source, partition, labels)
    _reorder(params, chosen_format, held, labels)
    plan = Plan(parts, held.values, held.bounds, labels[held.values])
    if chosen_format == "indices":
        files = {FILE_NAME: partition_text(partition, plan.rows[:0])}
        return [Job(Plan.of([], [], labels), IndicesSink(), Annex(classes, files, counted=plan))]
    transform = transform_of(params, source, plan.rows, pool)
    sink = sink_of(params, source, transform, classes)

    def annex(written: Written) -> Annex:
        warn_of_orientation(source.path, written.remarks)
        markers = sink.markers(written.kept) if isinstance(sink, FolderSink) else []
        files = {FILE_NAME: partition_text(partition, written.dropped, source.labels)}
        return Annex(classes, files, markers)

    return [Job(plan, sink, annex, transform)]


def _reorder(params: SplitParams, chosen_format: str, parts: Ragged, labels: Ints) -> None:
    """Put each part's rows in the order of writing."""
    if chosen_format == "folder" or params.layout == "insightface":
        for rows in parts:
            rows[:] = rows[np.argsort(labels[rows], kind="stable")]
    elif params.shuffle:
        rng = np.random.RandomState(params.seed)
        for rows in parts:
            rng.shuffle(rows)


def _labels(
    params: SplitParams, source: Source, must_count_from_0: bool
) -> tuple[Ints, Sequence[ClassEntry]]:
    """The label to write for each row, -1 if its class is not chosen, and the classes."""
    if params.selects:
        chosen: Ints = np.array(params.subset(source).classes, np.int64)
    else:
        listed = np.fromiter(training_classes(source), np.int64)
        chosen = distinct(np.concatenate([listed, distinct(source.labels).astype(np.int64)]))
        if must_count_from_0 and chosen[-1] != len(chosen) - 1:
            log.warning(
                "%s: folders count from 0, so labels change: see classes.json.", source.path
            )
    renumbers = params.selects or must_count_from_0

    def entry(place: int) -> ClassEntry:
        name = source.class_name(old := int(chosen[place]))
        return ClassEntry(place if renumbers else old, name.source, name.name)

    classes = Computed(len(chosen), entry)
    return new_labels(source.labels, chosen) if renumbers else source.labels, classes


def _parts(source: Source, partition: PartitionFile, labels: Ints) -> tuple[Sequence[Part], Ragged]:
    """Those that have rows: each client's train and test, then the splits at the root."""
    at_root: dict[str, Ints] = {}
    if not partition.clients:
        taken = np.concatenate([partition.val, partition.test, partition.unused])
        at_root["train"] = np.delete(source.rows("train"), taken)
    for name, rows in (("val", partition.val), ("test", partition.test)):
        own = source.rows(name)
        at_root[name] = rows if len(rows) else own[labels[own] >= 0]
    lists = Ragged.joined(partition.clients, partition.client_test, Ragged.of([*at_root.values()]))
    # For each of those lists: its client, and its split as a place in `names`.
    count, names = len(partition.clients), ["train", "test", *at_root]
    client = np.concatenate([np.arange(count), np.arange(count), np.full(len(at_root), count)])
    name_of = np.repeat(np.arange(len(names), dtype=np.int8), [count, count, *[1] * len(at_root)])
    order = np.flatnonzero(lists.sizes)
    order = order[np.argsort(client[order], kind="stable")]
    client, name_of = client[order], name_of[order]

    def part(number: int) -> Part:
        name, owner = names[name_of[number]], int(client[number])
        return (
            Part(f"{client_folder(owner)}/{name}", name, owner)
            if owner < count
            else Part(name, name)
        )

    return Computed(len(order), part), lists.take(order)


PIPELINE = Pipeline("split", SplitParams, open_source, divide, plan_jobs)
