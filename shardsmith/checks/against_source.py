"""Each record is the one that its provenance names, rightly labelled."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardsmith.checks.counts import compare_label_counts, partition_names, rows_by_owner
from shardsmith.checks.dataset import Owner, owner_text
from shardsmith.checks.expected import expected_digests
from shardsmith.checks.leakage import origin_keys
from shardsmith.checks.params import ValidateParams
from shardsmith.checks.recipes import Recipe, recipe_of
from shardsmith.checks.recount import Recount, counts_of, skew_of
from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError
from shardsmith.core.index import Origins, Source
from shardsmith.core.parallel import Pool
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile

_FIX = "Is this the source that it was built from? If so, rebuild the dataset."


class SourceCheck:
    """Checks datasets against one source, which is indexed once for all that read it alike."""

    def __init__(self, params: ValidateParams, pool: Pool) -> None:
        self._params, self._pool = params, pool
        self._opened: tuple[Any, Source] | None = None

    def __call__(self, found: Recount) -> None:
        manifest = found.dataset.manifest
        if manifest is None or manifest.pipeline == "pack":
            cause = "is of pack_tfrecords, whose items exist only in the program that called it"
            cause = (
                cause if manifest else "is missing or damaged, so nothing ties a record to a source"
            )
            message = f"{cause}. No source can be checked: validate this dataset without one."
            found.ledger.error("source", MANIFEST, message)
            return
        found.checks.add("source")
        with found.ledger.catching("source", MANIFEST, found.dataset.root), _without_cache():
            recipe = recipe_of(manifest, self._params)
            if self._opened is None or self._opened[0] != recipe.opening:
                self._opened = recipe.opening, recipe.open(self._pool)
            source = self._opened[1]
            if found.dataset.format == "indices":
                _check_indices(found, source)
            elif found.origins and (rows := _rows(found, found.origins, source)) is not None:
                _check_records(found, source, rows, recipe, self._pool)


@contextlib.contextmanager
def _without_cache() -> Iterator[None]:
    """The source too is indexed from its bytes: a proof may not rest on an earlier run."""
    before = os.environ.get("SHARDSMITH_CACHE")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SHARDSMITH_CACHE"] = empty
        try:
            yield
        finally:
            del os.environ["SHARDSMITH_CACHE"]
            os.environ.update({} if before is None else {"SHARDSMITH_CACHE": before})


def _rows(found: Recount, origins: Origins, source: Source) -> Ints | None:
    """The source's row for each record of the provenance."""
    numbers: dict[str, int] = {}
    known, wanted = origin_keys(source.store.origins(), numbers), origin_keys(origins, numbers)
    if len(lacking := np.flatnonzero(~np.isin(wanted, known))):
        first = (
            f"{origins.names[origins.file[lacking[0]]]}, position {origins.position[lacking[0]]}"
        )
        message = f"names {len(lacking):,} records that the source lacks, such as {first}. {_FIX}"
        found.ledger.error("source", PROVENANCE, message)
        return None
    order = np.argsort(known, kind="stable")
    return order[np.searchsorted(known[order], wanted)]


def _check_records(found: Recount, source: Source, rows: Ints, recipe: Recipe, pool: Pool) -> None:
    bounds = boundaries([shard.records or 0 for shard in found.dataset.shards]).tolist()
    is_aligned = bounds[-1] == len(rows)
    spans = [slice(a, b) for a, b in itertools.pairwise(bounds)]
    pairs = [
        (shard, scan, rows[span][: scan.count])
        for (shard, scan), span in zip(found, spans, strict=True)
        if scan.is_whole and len(rows[span][: scan.count])
    ]
    if not pairs:
        return
    used = np.concatenate([own for *_, own in pairs])
    trained = np.concatenate([rows[:0], *(own for shard, _, own in pairs if shard.split != "test")])
    written = [scan.labels[: len(own)] for _, scan, own in pairs if scan.labels is not None]
    labels = np.concatenate(written) if len(written) == len(pairs) else None
    transform = recipe.transform(source, used, trained, pool)
    digests, reasons = expected_digests(source, used, labels, transform, found.dataset.format, pool)
    start = 0
    for shard, scan, own in pairs:
        held = scan.contents if scan.proofs is None else scan.proofs
        assert held is not None
        faults = {
            n: f"differs from {source.store.name(own[n])} of the source"
            + (f", which {reasons[start + n].rstrip('.')}" if start + n in reasons else "")
            for n in np.flatnonzero(held[: len(own)] != digests[start : start + len(own)]).tolist()
        }
        misfiled = {}
        if scan.labels is not None:
            misfiled = _misfiled(found, shard.owner, source, own, scan.labels[: len(own)])
        for n in sorted({*faults, *misfiled}):
            file, position = (scan.place if n in faults else scan.label_place)(shard, n)
            found.ledger.error("source", file, f"{faults.get(n) or misfiled[n]}. {_FIX}", position)
        if (faults or misfiled) and not is_aligned:  # later records are shifted against it
            return
        start += len(own)
    if found.partition and is_aligned:
        owned: dict[Owner, list[Ints]] = {}
        for shard, span in zip(found.dataset.shards, spans, strict=True):
            owned.setdefault(shard.owner, []).append(rows[span])
        _check_partition(found, FILE_NAME, found.partition, source)
        for owner, listed in rows_by_owner(found.partition).items():
            if not np.array_equal(
                np.sort(np.concatenate([rows[:0], *owned.get(owner, [])])), listed
            ):
                message = f"lists other samples than the shards hold. {_FIX}"
                found.ledger.error("source", FILE_NAME, message, owner_text(owner))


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


def _check_indices(found: Recount, source: Source) -> None:
    for name in partition_names(found):
        if partition := found.partition_at(name):
            _check_partition(found, name, partition, source)
    if found.partition and _check_partition(found, FILE_NAME, found.partition, source):
        label_of = {each.source: each.label for each in found.classes}
        olds, places = np.unique(source.labels, return_inverse=True)
        labels = np.array([label_of.get(source.class_name(n).source, -1) for n in olds.tolist()])
        listed = rows_by_owner(found.partition)
        if not found.partition.clients:
            taken = np.concatenate([found.partition.unused, *listed.values()])
            listed["train", None] = np.delete(source.rows("train"), taken)
        for split in ("val", "test"):
            own = source.rows(split)
            listed.setdefault((split, None), own[labels[places[own]] >= 0])
        counted = [counts_of(owner, labels[places[rows]]) for owner, rows in listed.items()]
        compare_label_counts(found, counted, "source")


def _check_partition(found: Recount, name: str, partition: PartitionFile, source: Source) -> bool:
    """Whether it is for this source. Where no shards could bear out its skew, the source must."""
    labels = source.labels_of("train")
    try:
        partition.check_labels(labels, name)
    except DataError as fault:
        found.ledger.error("source", name, str(fault).removeprefix(f"{name}: "))
        return False
    skew = skew_of([counts_of(("train", None), labels[rows]) for rows in partition.clients])
    if found.dataset.format == "indices" and abs(skew - partition.skew) > 1e-4:
        message = f"gives the skew {partition.skew}, but its clients have {skew}. {_FIX}"
        found.ledger.error("source", name, message)
    return True
