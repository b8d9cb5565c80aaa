"""The partition step, and its partition.json: draw it, read it, write it."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, Ragged
from shardsmith.core.errors import DataError, located
from shardsmith.core.index import SampleIndex
from shardsmith.core.progress import counted, log
from shardsmith.pipelines.holdouts import Holdouts, column_in, require_every_class
from shardsmith.pipelines.migration import migrated
from shardsmith.policy.assignment import assign_clients
from shardsmith.policy.counting import members, numbered, run_numbers
from shardsmith.policy.partition_params import PartitionParams
from shardsmith.policy.partitioners.base import Samples
from shardsmith.policy.partitioners.by_column import ColumnPartitioner
from shardsmith.policy.skew import skew
from shardsmith.sidecars import partition as partition_file
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.storage.files import read_head
from shardsmith.tables.matrix import read_matrix


def draw_partition(params: PartitionParams, index: SampleIndex, held: Holdouts) -> PartitionFile:
    """Divide the training rows among the clients, if ``params`` ask for any."""
    labels, rows = index.labels_of("train"), held.train
    partition = PartitionFile(
        scheme=params.partition,
        parameters=held.params.recorded(),
        samples=len(labels),
        labels_digest=partition_file.labels_digest(labels),
        clients=Ragged.of([]),
        client_test=Ragged.of([]),
        val=held.val,
        test=held.test,
        unused=_all_but(len(labels), rows, held.val, held.test),
        moved=0,
        skew=0.0,
    )
    if not params.has_clients:
        return partition
    matrix = read_matrix(params.matrix) if params.matrix else None
    by = params.by if isinstance(params.partitioner, ColumnPartitioner) else None
    names = {label: each.name for label, each in index.classes.items() if each.name}
    with located(index.path):
        samples = Samples.of(labels[rows], column_in(index, by, rows), matrix, names)
        assigned = assign_clients(samples, params, held.groups)
    used = partition.parameters | params.scheme_settings() | {"clients": assigned.clients}
    if assigned.alpha is not None:
        used["alpha"] = assigned.alpha
    partition = with_clients(
        partition, index, rows, assigned.clients, assigned.train, assigned.test
    )
    return dataclasses.replace(
        partition, parameters=dict(sorted(used.items())), moved=assigned.moved
    )


def with_clients(
    partition: PartitionFile, index: SampleIndex, rows: Ints, count: int, train: Ints, test: Ints
) -> PartitionFile:
    """Add ``count`` clients, given the one that trains and the one that tests on each row."""
    clients, tests = (members(each, count, rows) for each in (train, test))
    taken = clients.values, tests.values, partition.val, partition.test
    return dataclasses.replace(
        partition,
        clients=clients,
        client_test=tests,
        unused=_all_but(partition.samples, *taken),
        skew=skew(train, numbered(index.labels[rows])[1]),
    )


def load_partition(path: Path) -> PartitionFile:
    """Read a partition.json as it stands."""
    read_head(path)
    return partition_file.decode(path.read_bytes(), str(path))


def read_partition(path: Path, clients: int | None, index: SampleIndex) -> PartitionFile:
    """Read a partition.json, and refuse one that is for other labels or other ``clients``."""
    partition = migrated(load_partition(path), index, path)
    partition.check_source(index, str(path))
    if clients not in (None, len(partition.clients)):
        raise DataError(
            f"{path}: has {len(partition.clients):,} clients, but clients is {clients}. "
            "Make them agree."
        )
    return partition


def _all_but(count: int, *taken: Ints) -> Ints:
    is_left = np.ones(count, bool)
    for rows in taken:
        is_left[rows] = False
    return np.flatnonzero(is_left)


def warn_of_moves(partition: PartitionFile) -> None:
    if partition.moved:
        log.warning(
            "%s moved between clients to meet min_size.", counted(partition.moved, "sample")
        )


def partition_text(
    partition: PartitionFile, dropped: Ints, labels: Ints | None = None
) -> Iterator[bytes]:
    """The file's content, with the skipped rows as unused and, given ``labels``, the skew left."""
    if len(dropped):
        is_kept = np.ones(max(partition.samples, partition.last_index + 1), bool)
        is_kept[dropped[dropped < len(is_kept)]] = False
        partition = dataclasses.replace(
            partition,
            clients=_kept(partition.clients, is_kept),
            client_test=_kept(partition.client_test, is_kept),
            val=partition.val[is_kept[partition.val]],
            test=partition.test[is_kept[partition.test]],
            unused=np.union1d(partition.unused, dropped[dropped < partition.samples]),
            dealt_test=_kept(partition.dealt_test, is_kept),
            noisy_labels=[each for each in partition.noisy_labels if is_kept[each.row]],
        )
        if labels is not None and len(partition.clients.values):
            partition = dataclasses.replace(partition, skew=_skew(partition.clients, labels))
    return partition_file.encode_pieces(partition)


def require_training_left(partition: PartitionFile, skipped: Ints, index: SampleIndex) -> None:
    """Refuse a build whose skips, found only while writing, leave a held-out class untrained."""
    if len(skipped):
        skipped = skipped[skipped < partition.samples]
        held = np.concatenate([partition.val, partition.test, partition.client_test.values])
        trained = _all_but(partition.samples, held, partition.unused)
        held, left = np.setdiff1d(held, skipped), np.setdiff1d(trained, skipped)
        at_risk = trained[np.isin(index.labels[trained], index.labels[held])]
        with located(index.path):
            fix = "Mend them or list them in exclude"
            require_every_class(index, np.union1d(at_risk, left), left, "skipping bad images", fix)


def _kept(lists: Ragged, is_kept: NDArray[np.bool_]) -> Ragged:
    return lists.without(np.flatnonzero(~is_kept[lists.values]))


def _skew(clients: Ragged, labels: Ints) -> float:
    return skew(run_numbers(clients.sizes), numbered(labels[clients.values])[1])
