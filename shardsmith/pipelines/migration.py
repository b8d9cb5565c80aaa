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
from shardsmith.core.hashing import digest, file_digest
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted, log, without_warnings
from shardsmith.formats.detect import AnySourceParams, open_any
from shardsmith.policy.counting import numbered, run_numbers
from shardsmith.policy.skew import skew
from shardsmith.sidecars.manifest import read_manifest
from shardsmith.sidecars.partition import PartitionFile, decode, labels_digest
from shardsmith.storage.files import read_bytes, real_path
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.names import NameIndex, keys_of


def with_order_digest(source: Source) -> Source:
    """The source with `order_digest` set, if it is RecordIO that is shuffled within classes."""
    if source.kind != "recordio":
        return source
    keys, labels = source.store.origins().position[source.rows("train")], source.labels_of("train")
    if (keys[1:] >= keys[:-1]).all() or (labels[np.argsort(keys, kind="stable")] != labels).any():
        return source
    return dataclasses.replace(source, order_digest=digest(keys.astype("<i8").tobytes()))


def with_v1_rows(source: Source, params: AnySourceParams, path: Path, pool: Pool) -> Source:
    """The source with `v1_rows` set, if ``path`` counts its samples as only the rules v1 do."""
    wanted = decode(read_bytes(path), str(path))
    fits = wanted.labels_digest == labels_digest(source.labels_of("train"))
    if wanted.is_pooled or wanted.order_digest:  # v1 had neither
        return source
    if fits and not (source.order_digest and _is_of_v1(path, source.order_digest)):
        return source
    for order in ("text", "numeric"):
        then = dataclasses.replace(
            params.part(AnySourceParams), source_rules="v1", class_order=order, levels=None
        )
        with contextlib.suppress(DataError), without_warnings():
            earlier = open_any(then, pool)
            if wanted.labels_digest == labels_digest(earlier.labels_of("train")):
                rows = NameIndex(_training_keys(source)).find(_training_keys(earlier))
                return dataclasses.replace(source, v1_rows=rows)
    return source


def _is_of_v1(path: Path, order_digest: str) -> bool:
    """Whether v1 made a file that does not say so itself. Only the manifest that lists it can."""
    content = file_digest(path)
    for folder in real_path(path).parents[:2]:  # a sweep's lies one folder up
        with contextlib.suppress(DataError):
            manifest = read_manifest(folder)
            if any(each.xxh3_128 == content for each in manifest.files):
                return bool(manifest.parameters.get("source_rules", "v1") == "v1")
    raise DataError(
        f"{path}: does not say whether it counts the records by key or in the order of the .idx, "
        "and their labels fit both. If the first release made it, give --source-rules v1. "
        f'Otherwise add "order_digest": "{order_digest}" to it.'
    )


def migrated(partition: PartitionFile, index: SampleIndex, path: Path) -> PartitionFile:
    """The partition with today's indices. A sample that is new to the training split is unused."""
    rows, labels = index.v1_rows, index.labels_of("train")
    if rows is None:
        return dataclasses.replace(
            partition, order_digest=partition.order_digest or index.order_digest
        )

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
        order_digest=index.order_digest,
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
