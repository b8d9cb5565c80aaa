"""Apply a partition.json that was made when its source was read by the rules v1.

Its indices count the training samples as those rules found them. So the source is read by them
once more, and each sample is looked up by its file and its position in that.
"""

import contextlib
import dataclasses
import os
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints, Ragged
from shardsmith.core.errors import DataError
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted, log, without_warnings
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.policy.counting import numbered, run_numbers
from shardsmith.policy.skew import skew
from shardsmith.sidecars.manifest import read_manifest
from shardsmith.sidecars.partition import PartitionFile, decode, labels_digest
from shardsmith.storage.files import read_bytes
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.names import NameIndex, keys_of


def with_v1_rows(source: Source, params: AnySourceParams, path: Path, pool: Pool) -> Source:
    """The source with `v1_rows` set, if ``path`` counts its samples as only the rules v1 do."""
    wanted = decode(read_bytes(path), str(path))
    fits = wanted.labels_digest == labels_digest(source.labels_of("train"))
    # An .idx that is shuffled within classes gives other samples, but the same labels.
    if wanted.is_pooled or (fits and not (source.kind == "recordio" and _is_of_v1(path))):
        return source
    for order in ("text", "numeric"):
        then = dataclasses.replace(
            params.part(AnySourceParams), source_rules="v1", class_order=order, levels=None
        )
        with contextlib.suppress(DataError), without_warnings():
            earlier = open_any(then, pool)
            if wanted.labels_digest == labels_digest(earlier.labels_of("train")):
                rows = NameIndex(_training_keys(source)).find(_training_keys(earlier))
                is_same = fits and np.array_equal(rows, source.rows("train"))
                return source if is_same else dataclasses.replace(source, v1_rows=rows)
    return source


def _is_of_v1(path: Path) -> bool:
    """Whether the manifest beside a partition.json says so. The file itself does not tell."""
    try:
        return bool(read_manifest(path.parent).parameters.get("source_rules", "v1") == "v1")
    except DataError:
        return False


def migrated(partition: PartitionFile, index: SampleIndex, path: Path) -> PartitionFile:
    """The partition with today's indices. A sample that is new to the training split is unused."""
    rows, labels = index.v1_rows, index.labels_of("train")
    if rows is None:
        return partition

    def renumbered(old: Ints) -> Ints:
        return np.sort(rows[old][rows[old] >= 0])

    def each_renumbered(lists: Ragged) -> Ragged:
        return Ragged.of([renumbered(each) for each in lists])

    clients, tests = each_renumbered(partition.clients), each_renumbered(partition.client_test)
    val, test = renumbered(partition.val), renumbered(partition.test)
    is_unused = np.ones(len(labels), bool)
    is_unused[renumbered(np.delete(np.arange(len(rows)), partition.unused))] = False
    log.warning(
        "%s: was made when %s was read by the rules v1, so its indices are renumbered. %s no "
        "longer for training, and %s new and unused.",
        *(path, index.path, counted(int((rows < 0).sum()), "sample is", "samples are")),
        counted(len(labels) - int((rows >= 0).sum()), "is", "are"),
    )
    classes = numbered(labels[clients.values])[1]
    return dataclasses.replace(
        partition,
        samples=len(labels),
        labels_digest=labels_digest(labels),
        clients=clients,
        client_test=tests,
        val=val,
        test=test,
        unused=np.flatnonzero(is_unused),
        skew=skew(run_numbers(clients.sizes), classes) if len(classes) else 0.0,
    )


def _training_keys(source: Source) -> Ints:
    """One number for each training sample, whichever folder its name is relative to."""
    rows, origins = source.rows("train"), source.store.origins()
    root = source.store.listing.root if isinstance(source.store, LooseFiles) else ""
    files = keys_of(os.path.normpath(f"{root}/{name}") for name in origins.names)
    keys: Ints = files[origins.file[rows]] + origins.position[rows].astype(np.uint64)
    return keys
