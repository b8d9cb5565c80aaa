"""Any source, by any partition scheme, into any format."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardsmith.build.engine.job import Annex, Job, Pipeline, Written
from shardsmith.build.engine.plan import Part, Plan, client_folder
from shardsmith.build.engine.run import build_from_options
from shardsmith.build.engine.summary import Summary
from shardsmith.build.sinks.folder import FolderSink
from shardsmith.build.sinks.indices import IndicesSink
from shardsmith.build.transforms.pictures import warn_of_orientation
from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.source import Source
from shardsmith.formats.manifest import ClassEntry
from shardsmith.formats.partition import FILE_NAME, PartitionFile
from shardsmith.pipelines.dividing import DivisionParams, IndexParams, divide, open_source
from shardsmith.pipelines.outputs import OutputParams, format_of, sink_of, transform_of
from shardsmith.pipelines.partitioning import partition_text, warn_of_moves
from shardsmith.policy.classes.select import new_labels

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


def _jobs(params: SplitParams, source: Source, partition: PartitionFile, pool: Pool) -> list[Job]:
    warn_of_moves(partition)
    chosen_format = format_of(params, source)
    labels, classes = _labels(params, source, must_count_from_0=chosen_format == "folder")
    held = _parts(source, partition, labels)
    plan = Plan.of(list(held), _ordered(params, chosen_format, held.values(), labels), labels)
    if chosen_format == "indices":
        files = {FILE_NAME: partition_text(partition, plan.rows[:0])}
        return [Job(Plan.of([], [], labels), IndicesSink(), Annex(classes, files, counted=plan))]
    transform = transform_of(params, source, plan.rows, pool)
    sink = sink_of(params, source, transform, classes)

    def annex(written: Written) -> Annex:
        warn_of_orientation(source.path, written.remarks)
        markers = sink.markers(written.kept) if isinstance(sink, FolderSink) else []
        files = {FILE_NAME: partition_text(partition, written.dropped, source.labels)}
        return Annex(classes, {**dict.fromkeys(markers, ()), **files})

    return [Job(plan, sink, annex, transform)]


def _ordered(
    params: SplitParams, chosen_format: str, parts: Iterable[Ints], labels: Ints
) -> list[Ints]:
    """Each part's rows in the order of writing."""
    if chosen_format == "folder" or params.layout == "insightface":
        return [rows[np.argsort(labels[rows], kind="stable")] for rows in parts]
    rng = np.random.RandomState(params.seed)
    return [rng.permutation(rows) if params.shuffle else rows for rows in parts]


def _labels(
    params: SplitParams, source: Source, must_count_from_0: bool
) -> tuple[Ints, list[ClassEntry]]:
    """The label to write for each row, -1 if its class is not chosen, and the classes."""
    chosen = params.subset(source).classes
    if not params.selects:
        chosen = sorted({*chosen, *distinct(source.labels).tolist()})
        if must_count_from_0 and chosen[-1] != len(chosen) - 1:
            log.warning(
                "%s: folders count from 0, so labels change: see classes.json.", source.path
            )
    renumbers = params.selects or must_count_from_0
    classes = [
        ClassEntry(new if renumbers else old, name.source, name.name)
        for new, (old, name) in enumerate(zip(chosen, map(source.class_name, chosen), strict=True))
    ]
    return new_labels(source.labels, chosen) if renumbers else source.labels, classes


def _parts(source: Source, partition: PartitionFile, labels: Ints) -> dict[Part, Ints]:
    held: dict[Part, Ints] = {}
    for client, lists in enumerate(zip(partition.clients, partition.client_test, strict=True)):
        for name, rows in zip(("train", "test"), lists, strict=True):
            held[Part(f"{client_folder(client)}/{name}", name, client)] = rows
    if not partition.clients:
        taken = np.concatenate([partition.val, partition.test, partition.unused])
        held[Part("train", "train")] = np.delete(source.rows("train"), taken)
    for name, rows in (("val", partition.val), ("test", partition.test)):
        own = source.rows(name)
        held[Part(name, name)] = rows if len(rows) else own[labels[own] >= 0]
    return {part: rows for part, rows in held.items() if len(rows)}


PIPELINE = Pipeline(
    "split", SplitParams, lambda params, pool: open_source(params, params, pool), divide, _jobs
)
