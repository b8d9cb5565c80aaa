"""Any source, by any partition scheme, into any format."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, Ragged, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.plan import Part, Plan, client_folder
from shardsmith.core.progress import log
from shardsmith.engine.build import build
from shardsmith.engine.job import Job, Pipeline, Sidecars, Written
from shardsmith.engine.summary import Summary
from shardsmith.formats.indices import IndicesOutput
from shardsmith.formats.writer import Output
from shardsmith.pipelines.dividing import DivisionParams, IndexParams, divide, open_with_columns
from shardsmith.pipelines.outputs import OutputParams, output_of, output_type, transform_of
from shardsmith.pipelines.partitioning import partition_text, require_training_left, warn_of_moves
from shardsmith.pipelines.pinning import pinned
from shardsmith.pipelines.protocols import pooled
from shardsmith.policy.classes import new_labels, training_classes
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile
from shardsmith.transforms.images import MADE_PNG, CheckedCopy, check_pixels
from shardsmith.transforms.rotation import rotated

__all__ = ["Summary", "split"]


@dataclass(frozen=True, kw_only=True)
class SplitParams(IndexParams, OutputParams, DivisionParams):
    """How to read the source, how to divide it, and what to write."""

    def check_together(self) -> None:
        super().check_together()
        if self.rotate and self.format == IndicesOutput.format:
            raise UsageError("rotate turns images, but format is indices. Remove one of them.")

    @classmethod
    def parse(cls, values: Mapping[str, Any], also_known: Iterable[str] = ()) -> Any:
        """Not in `check_together`, since `validate` reads a manifest without its partition."""
        params = super().parse(values, also_known)
        has_tests = params.client_test or params.deal_test or params.from_partition
        if params.format == "pfllib" and not has_tests:
            raise UsageError(
                "format is pfllib, which needs clients that each have a test set. Set clients, and "
                "deal_test, or client_test to 0.25 as PFLlib's own generator does."
            )
        return params


def split(source: StrPath, out: StrPath, **options: Any) -> Summary:
    """Write the clients and holdouts to ``out``. ``options`` are the fields of `SplitParams`."""
    return build(PIPELINE, source, out, options)


def open_source(params: SplitParams, pool: Pool) -> Source:
    return open_with_columns(params, [params], pool)


def plan_jobs(
    params: SplitParams, source: Source, partition: PartitionFile, pool: Pool
) -> list[Job]:
    warn_of_moves(partition)
    kind = output_type(params, source)
    labels, classes = _labels(params, source, partition, kind.counts_from_zero)
    plan = plan_of(source, partition, labels)
    dropped = partition.dropped_samples(source)
    if kind is IndicesOutput:
        files = {FILE_NAME: partition_text(partition, plan.rows[:0])}
        only_counted = Sidecars(classes, files, counted=plan)
        job = Job(Plan.of([], [], labels), IndicesOutput(), only_counted, dropped=dropped)
        return [_with_pin(job, params, source, partition, pool)]
    transform = transform_of(params, source, plan.rows, pool)
    keeps_labels = not params.selects and (
        not partition.classes or np.array_equal(labels, source.labels)
    )
    output = output_of(params, source, transform, classes, plan.parts, keeps_labels, partition)
    transform = rotated(transform, partition.rotations)

    def sidecars(written: Written) -> Sidecars:
        check_pixels(source.path, written.remarks)
        require_training_left(partition, written.dropped, source)
        files = {FILE_NAME: partition_text(partition, written.dropped, source.labels)}
        return Sidecars(classes, files)

    job = Job(_ordered(plan, params, output, labels), output, sidecars, transform, dropped)
    return [_with_pin(job, params, source, partition, pool)]


def _with_pin(
    job: Job, params: SplitParams, source: Source, partition: PartitionFile, pool: Pool
) -> Job:
    """Shards that hold copies under their rows' numbers tell all that a pin would.

    Whether all are copies shows only once they are written, since a GIF may have any name, or none.
    """
    settings = params.part(OutputParams).recorded()
    pin = functools.partial(pinned, job, "split", params, source, partition, pool, settings)
    has_history = params.extend or partition.absent
    if has_history or (params.standalone and not isinstance(job.transform, CheckedCopy)):
        return pin()

    def sidecars(written: Written) -> Sidecars:
        found = (pin() if MADE_PNG in written.remarks else job).sidecars
        return found(written) if callable(found) else found

    return replace(job, sidecars=sidecars) if params.standalone else job


def _ordered(plan: Plan, params: SplitParams, output: Output, labels: Ints) -> Plan:
    """Return the plan with each part's rows in the order of writing."""
    parts = Ragged(plan.rows.copy(), plan.bounds)
    if output.sorts_by_label:
        for rows in parts:
            rows[:] = rows[np.argsort(labels[rows], kind="stable")]
    elif params.shuffle or (params.shuffle is None and output.is_streamed):
        rng = np.random.RandomState(params.seed)
        for rows in parts:
            rng.shuffle(rows)
    return Plan(plan.parts, parts.values, plan.bounds, labels[parts.values])


def _labels(
    params: SplitParams, source: Source, partition: PartitionFile, must_count_from_0: bool
) -> tuple[Ints, Sequence[ClassEntry]]:
    """The label to write for each row, -1 if its class is not chosen, and the classes."""
    if partition.classes:
        return _fixed_labels(source, partition, must_count_from_0)
    index = pooled(source) if partition.is_pooled else source
    if params.selects:
        chosen: Ints = np.array(params.chosen_classes(index), np.int64)
    else:
        listed = np.fromiter(training_classes(source), np.int64)
        chosen = distinct(np.concatenate([listed, distinct(source.labels).astype(np.int64)]))
        if must_count_from_0 and chosen[-1] != len(chosen) - 1:
            log.warning(
                "%s: this format counts from 0, so labels change: see classes.json.", source.path
            )
    renumbers = params.selects or must_count_from_0
    classes = []
    for number, old in enumerate(chosen.tolist()):
        name = source.class_name(old)
        classes.append(ClassEntry(number if renumbers else old, name.source, name.name))
    labels = partition.labels_with_noise(source)
    return new_labels(labels, chosen) if renumbers else labels, classes


def _fixed_labels(
    source: Source, partition: PartitionFile, must_count_from_0: bool
) -> tuple[Ints, Sequence[ClassEntry]]:
    """As `_labels`, where an earlier version has fixed them."""
    classes = [ClassEntry(*each) for each in partition.classes]
    if must_count_from_0 and classes[-1].label != len(classes) - 1:
        raise UsageError(
            "this format counts labels from 0, but those that extend keeps have gaps. "
            "Set another format."
        )
    label_of = {each.source: each.label for each in classes}
    olds, places = np.unique(source.labels, return_inverse=True)
    labels = [label_of.get(source.class_name(old).source, -1) for old in olds.tolist()]
    return np.array(labels, np.int64)[places], classes


def plan_of(source: Source, partition: PartitionFile, labels: Ints) -> Plan:
    """Plan the parts that have rows: each client's train and test, then the splits at the root."""
    held: dict[Part, Ints] = {}
    for client, lists in enumerate(zip(partition.clients, partition.tests, strict=True)):
        for name, rows in zip(("train", "test"), lists, strict=True):
            held[Part(f"{client_folder(client)}/{name}", name, client)] = rows
    if not partition.clients:
        taken = np.concatenate([partition.val, partition.test, partition.unused])
        held[Part("train", "train")] = np.delete(np.arange(partition.samples), taken)
    for name, rows in (("val", partition.val), ("test", partition.test)):
        own = partition.own_rows(source, name)
        held[Part(name, name)] = rows if len(rows) else own[labels[own] >= 0]
    parts = [part for part, rows in held.items() if len(rows)]
    return Plan.of(parts, [held[part] for part in parts], labels)


PIPELINE = Pipeline(
    "split",
    SplitParams,
    open_source,
    divide,
    plan_jobs,
    transform=lambda params, source, rows, _, pool: transform_of(params, source, rows, pool),
)
