"""Each record is the one that its provenance names, rightly labelled.

The manifest gives the pipeline and its parameters. With those the source is opened and each record
made again, as the build made it. The provenance stands in for the build's choice of rows.
"""

import contextlib
import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.counts import compare_label_counts, partition_names, rows_by_owner
from shardsmith.checks.leakage import origin_keys
from shardsmith.checks.params import ValidateParams
from shardsmith.checks.raw import cache_at
from shardsmith.checks.recount import Recount, counts_of, skew_of
from shardsmith.checks.scanning import Hashes
from shardsmith.core.arrays import Ints, boundaries, windows
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.hashing import file_digest
from shardsmith.core.index import Origins, Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.params import Params, options_of
from shardsmith.core.progress import without_warnings
from shardsmith.formats.base import Format
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.formats.scan import Owner, owner_text
from shardsmith.pipelines.protocols import DealParams, ProtocolParams, pooled
from shardsmith.pipelines.registry import PIPELINES, pipeline_named
from shardsmith.pipelines.subsets import SubsetParams
from shardsmith.policy.duplicates import DuplicateParams
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.sidecars.client import CLIENT_PIPELINE
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE, Manifest
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile
from shardsmith.storage.content import readable
from shardsmith.transforms.base import Transform
from shardsmith.transforms.rotation import rotated

_FIX = "Is this the source that it was built from? If so, rebuild the dataset."
_WITHOUT_SOURCE = {
    "pack": "is of pack_tfrecords, whose items exist only in the program that called it",
    CLIENT_PIPELINE: "lies with the whole dataset, and this is one client's folder",
}
# What only chooses rows is not needed, and may name files that are not at hand.
_CHOOSING = (
    DuplicateParams,
    PartitionParams,
    HoldoutParams,
    SubsetParams,
    DealParams,
    ProtocolParams,
)
_TASK_BYTES = 16 * 2**20
_SLOW_TASK_RECORDS = 256
_TASK_RECORDS = 2048


class SourceCheck:
    """Checks datasets against one source, which is indexed once for all that read it alike."""

    def __init__(self, params: ValidateParams, pool: Pool) -> None:
        self._params, self._pool = params, pool
        self._opened: tuple[Any, Source] | None = None

    def __call__(self, found: Recount) -> None:
        manifest = found.dataset.manifest
        if manifest is None or manifest.pipeline in _WITHOUT_SOURCE:
            cause = "is missing or damaged, so nothing ties a record to a source"
            cause = _WITHOUT_SOURCE[manifest.pipeline] if manifest else cause
            message = f"{cause}. No source can be checked: validate this dataset without one."
            if manifest is None:
                message += " If it is itself the source, swap the two paths."
            found.log.error("source", MANIFEST, message)
            return
        found.checks.add("source")
        with (
            found.log.catching("source", MANIFEST, found.dataset.root),
            tempfile.TemporaryDirectory() as empty,
            cache_at(empty),
        ):
            kind, open_source = _opener(manifest, found.dataset.format)
            params = _params_of(kind, manifest, self._params)
            if self._opened is None or self._opened[0] != params:
                with without_warnings():  # the build has given them
                    self._opened = params, open_source(params, self._pool)
            source = self._opened[1]
            if not found.dataset.format.has_shards:
                _check_indices(found, source)
            elif found.origins and (rows := _rows(found, found.origins, source)) is not None:
                _check_records(found, source, rows, params, self._pool)


def _opener(manifest: Manifest, written: Format) -> tuple[type[Params], Callable[..., Source]]:
    """The class of the parameters that opened the source, and the function that they went to."""
    if manifest.pipeline not in PIPELINES:
        raise DataError(f"has the unknown pipeline {manifest.pipeline!r}. Upgrade shardsmith.")
    if not written.has_shards:  # no record is to be made, so the index will do
        return AnySourceParams, open_any
    pipeline = pipeline_named(manifest.pipeline)
    return pipeline.params, pipeline.open


def _params_of(kind: type[Params], manifest: Manifest, given: ValidateParams) -> Params:
    """The parameters of the build, with the paths that are given now."""
    names = {each.name for each in options_of(kind)}
    unneeded = {o.name for part in _CHOOSING if issubclass(kind, part) for o in options_of(part)}
    paths = {"source": given.source, "masks": given.masks, "palette": _palette(manifest, given)}
    # The build has judged the tables beside the images, and knew which of them it was given.
    reading = {**paths, "images": given.images, "sidecars": ("*",)}
    # Each record is compared with the source's, so none need be decoded to see that it is sound.
    writing = {"format": manifest.format, "quick": True}
    try:
        return kind.from_manifest(
            manifest.parameters,
            names - (unneeded - {"seed"}),
            **{name: value for name, value in (reading | writing).items() if name in names},
        )
    except UsageError as fault:
        raise DataError(f"is damaged: {fault}") from None


def _palette(manifest: Manifest, given: ValidateParams) -> Path | None:
    recorded = manifest.parameters.get("palette")
    if not isinstance(recorded, dict):
        return None
    if given.palette is None:
        raise UsageError("palette is missing. The masks were read through one: give that file.")
    if file_digest(given.palette) != recorded.get("xxh3_128"):
        raise UsageError(
            f"{given.palette}: is not the palette that the dataset was built with. Give that."
        )
    return given.palette


def _rows(found: Recount, origins: Origins, source: Source) -> Ints | None:
    """The source's row for each record of the provenance."""
    numbers: dict[str, int] = {}
    known, wanted = origin_keys(source.store.origins(), numbers), origin_keys(origins, numbers)
    if len(lacking := np.flatnonzero(~np.isin(wanted, known))):
        first = (
            f"{origins.names[origins.file[lacking[0]]]}, position {origins.position[lacking[0]]}"
        )
        message = f"names {len(lacking):,} records that the source lacks, such as {first}. {_FIX}"
        found.log.error("source", PROVENANCE, message)
        return None
    order = np.argsort(known, kind="stable")
    return order[np.searchsorted(known[order], wanted)]


def _check_records(found: Recount, source: Source, rows: Ints, params: Any, pool: Pool) -> None:
    assert found.dataset.manifest
    bounds = boundaries([shard.records or 0 for shard in found.dataset.shards]).tolist()
    is_aligned = bounds[-1] == len(rows)
    spans = [slice(a, b) for a, b in itertools.pairwise(bounds)]
    pairs = [
        (shard, result, rows[span][: result.count])
        for (shard, result), span in zip(found, spans, strict=True)
        if result.is_whole and result.record_hashes is not None and len(rows[span][: result.count])
    ]
    if not pairs:
        return
    used = np.concatenate([own for *_, own in pairs])
    trained = np.concatenate([rows[:0], *(own for shard, _, own in pairs if shard.split != "test")])
    written = [result.labels[: len(own)] for _, result, own in pairs if result.labels is not None]
    labels = np.concatenate(written) if len(written) == len(pairs) else None
    # A partition that is for another source says nothing of these labels.
    fits = found.partition and _check_partition(found, FILE_NAME, found.partition, source)
    index = _as_divided(source, found.partition) if found.partition and fits else source
    pipeline = pipeline_named(found.dataset.manifest.pipeline)
    transform = pipeline.transform(params, source, used, trained, pool)
    clients = [(shard.client, len(own)) for shard, _, own in pairs]
    digests, reasons = np.zeros(len(used), np.uint64), dict[int, str]()
    for places, turned in _by_angle(transform, found.partition, clients):
        own_labels = None if labels is None else labels[places]
        made = _made_again(source, used[places], own_labels, turned, found.dataset.format, pool)
        digests[places] = made[0]
        reasons |= {int(places[n]): reason for n, reason in made[1].items()}
    start = 0
    for shard, result, own in pairs:
        held = result.record_hashes
        assert held is not None
        faults = {
            n: f"differs from {source.store.name(own[n])} of the source"
            + (f", which {reasons[start + n].rstrip('.')}" if start + n in reasons else "")
            for n in np.flatnonzero(held[: len(own)] != digests[start : start + len(own)]).tolist()
        }
        misfiled = {}
        if result.labels is not None:
            misfiled = _misfiled(found, shard.owner, index, own, result.labels[: len(own)])
        for n in sorted({*faults, *misfiled}):
            file, position = (
                result.place(shard, n) if n in faults else found.label_place(shard, result, n)
            )
            found.log.error("source", file, f"{faults.get(n) or misfiled[n]}. {_FIX}", position)
        if (faults or misfiled) and not is_aligned:  # later records are shifted against it
            return
        start += len(own)
    if found.partition and is_aligned:
        _check_owners(found, found.partition, [rows[span] for span in spans])


def _check_owners(found: Recount, partition: PartitionFile, rows_of_shards: list[Ints]) -> None:
    """Each client and holdout has the samples that the partition lists for it."""
    owned: dict[Owner, list[Ints]] = {}
    for shard, rows in zip(found.dataset.shards, rows_of_shards, strict=True):
        owned.setdefault(shard.owner, []).append(rows)
    for owner, listed in rows_by_owner(partition).items():
        if not np.array_equal(np.sort(np.concatenate([listed[:0], *owned.get(owner, [])])), listed):
            message = f"lists other samples than the shards hold. {_FIX}"
            found.log.error("source", FILE_NAME, message, owner_text(owner))


def _by_angle(
    transform: Transform, partition: PartitionFile | None, runs: list[tuple[int | None, int]]
) -> Iterator[tuple[Ints, Transform]]:
    """Group records, given as runs of a client and a count, by how the build turned them."""
    angles = dict[int | None, int](enumerate(partition.rotations if partition else []))
    of_record = np.repeat([angles.get(client, 0) for client, _ in runs], [n for _, n in runs])
    for angle in np.unique(of_record).tolist():
        turned = rotated(transform, [angle] if angles else []).for_client(0)
        yield np.flatnonzero(of_record == angle), turned


def _made_again(
    source: Source, rows: Ints, labels: Ints | None, transform: Transform, kind: Format, pool: Pool
) -> tuple[Hashes, dict[int, str]]:
    """The hash of the record that each of ``rows`` gives, and by place why any gives none."""
    order = np.argsort(rows, kind="stable")  # so that the source is read front to back
    weights = np.maximum(source.store.sizes[rows[order]], transform.output_bytes or 0)
    at_most = _SLOW_TASK_RECORDS if transform.is_slow else _TASK_RECORDS
    runs = [order[start:stop] for start, stop in windows(weights, _TASK_BYTES, at_most)]
    hashes, reasons = np.zeros(len(rows), np.uint64), dict[int, str]()
    with readable(source.store, pool) as (store, pool):
        tasks = (
            (store.take(rows[run]), rows[run], None if labels is None else labels[run])
            for run in runs
        )
        work = functools.partial(_hash_records, kind, transform)
        results = pool.map(work, tasks, list(map(len, runs)), "comparing", " records")
        with contextlib.closing(results):
            for run, (own, rejected) in zip(runs, results, strict=True):
                hashes[run] = own
                reasons |= {int(run[n]): reason for n, reason in rejected.items()}
    return hashes, reasons


def _hash_records(
    kind: Format, transform: Transform, task: tuple[Store, Ints, Ints | None]
) -> tuple[Hashes, dict[int, str]]:
    store, rows, labels = task
    hashes, rejected = np.zeros(len(rows), np.uint64), {}
    for n, value in enumerate(transform(store.read(), rows, lambda *_: None)):
        if isinstance(value, Rejection):
            rejected[n] = value.reason
        else:
            label = None if labels is None else int(labels[n])
            hashes[n] = xxh3_64_intdigest(kind.stored(value, label))
    return hashes, rejected


def _misfiled(
    found: Recount, owner: Owner, source: Source, rows: Ints, labels: Ints
) -> dict[int, str]:
    """Records with another class than in the source, or taken from its val or test split."""
    faults, originals = {}, source.labels[rows]
    olds, news = (np.unique(each, return_inverse=True) for each in (originals, labels))
    codes = olds[1].astype(np.int64) * len(news[0]) + news[1]
    distinct, firsts = np.unique(codes, return_index=True)
    due = {int(old): source.class_name(int(old)).source for old in olds[0]}
    is_wrong = [
        found.source_class(owner[1], int(labels[n])) != due[int(originals[n])] for n in firsts
    ]
    for n in np.flatnonzero(np.isin(codes, distinct[np.array(is_wrong, bool)])).tolist():
        meaning = f"{labels[n]}, which is the class {found.source_class(owner[1], int(labels[n]))}"
        origin = f"{source.store.name(rows[n])} of the source is of {due[int(originals[n])]}"
        faults[n] = f"has the label {meaning}, but {origin}"
    for split, span in source.splits.items():
        if split not in ("train", owner[0]):
            for n in np.flatnonzero((rows >= span.start) & (rows < span.stop)).tolist():
                faults[n] = f"is in {owner[0]}, but comes from the source's {split} split"
    return faults


def _as_divided(source: Source, partition: PartitionFile) -> Source:
    """The source with the labels that were written, and its splits joined if they were."""
    noisy = dataclasses.replace(source, labels=partition.labels_with_noise(source))
    return pooled(noisy) if partition.is_pooled else noisy


def _check_indices(found: Recount, source: Source) -> None:
    for name in partition_names(found):
        if partition := found.partition_at(name):
            _check_partition(found, name, partition, source)
    if found.partition and _check_partition(found, FILE_NAME, found.partition, source):
        source = _as_divided(source, found.partition)
        label_of = {each.source: each.label for each in found.classes}
        olds, places = np.unique(source.labels, return_inverse=True)
        labels = np.array([label_of.get(source.class_name(n).source, -1) for n in olds.tolist()])
        listed = rows_by_owner(found.partition)
        if not found.partition.clients:
            taken = np.concatenate([found.partition.unused, *listed.values()])
            listed["train", None] = np.delete(source.rows("train"), taken)
        for split in ("val", "test"):
            own = found.partition.own_rows(source, split)
            listed.setdefault((split, None), own[labels[places[own]] >= 0])
        counted = [counts_of(owner, labels[places[rows]]) for owner, rows in listed.items()]
        compare_label_counts(found, counted, "source")


def _check_partition(found: Recount, name: str, partition: PartitionFile, source: Source) -> bool:
    """Whether it is for this source. Where no shards could bear out its skew, the source must."""
    try:
        partition.check_source(source, name)
    except DataError as fault:
        found.log.error("source", name, str(fault).removeprefix(f"{name}: "))
        return False
    skew = skew_of([counts_of(("train", None), source.labels[rows]) for rows in partition.clients])
    if not found.dataset.format.has_shards and abs(skew - partition.skew) > 1e-4:
        message = f"gives the skew {partition.skew}, but its clients have {skew}. {_FIX}"
        found.log.error("source", name, message)
    return True
