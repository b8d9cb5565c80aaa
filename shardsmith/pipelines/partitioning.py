"""From partition parameters to a partition.json, for `split`, `sweep` and `cifar`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, located
from shardsmith.core.impostors import read_head
from shardsmith.core.index import SampleIndex
from shardsmith.core.progress import counted, log
from shardsmith.core.sequences import Ragged
from shardsmith.policy.assignment import assign
from shardsmith.policy.partition_params import HoldoutParams, PartitionParams
from shardsmith.policy.schemes.counting import numbered, run_numbers
from shardsmith.policy.schemes.skew import skew
from shardsmith.sidecars import partition as partition_file
from shardsmith.sidecars.partition import PartitionFile
from shardsmith.tables.matrix import read_matrix


def partition_of(
    params: PartitionParams, holdouts: HoldoutParams, index: SampleIndex, eligible: Ints
) -> PartitionFile:
    """Divide the ``eligible`` rows of the training split, or apply a published partition."""
    labels = index.labels_of("train")
    if params.from_partition:
        return _published(params.from_partition, params.clients, labels)
    matrix = read_matrix(params.matrix) if params.matrix else None
    names = {label: each.name for label, each in index.classes.items() if each.name}
    by, groups = (
        index.column_of(name, "train") if name else None for name in (params.by, holdouts.group_by)
    )
    with located(index.path):
        assigned = assign(
            labels,
            eligible,
            params,
            holdouts,
            by=by,
            groups=groups,
            matrix=matrix,
            class_names=names,
        )
    shared = {each.name: getattr(assigned, each.name) for each in dataclasses.fields(assigned)}
    return PartitionFile(labels_digest=partition_file.labels_digest(labels), **shared)


def warn_of_moves(partition: PartitionFile) -> None:
    if partition.moved:
        log.warning(
            "%s moved between clients to meet min_size.", counted(partition.moved, "sample")
        )


def partition_text(
    partition: PartitionFile, dropped: Ints, labels: Ints | None = None
) -> Iterator[bytes]:
    """The file's content, with the skipped rows as unused and, given ``labels``, the skew left."""
    dropped = dropped[dropped < partition.samples]
    if len(dropped):
        is_kept = np.ones(partition.samples, bool)
        is_kept[dropped] = False
        partition = dataclasses.replace(
            partition,
            clients=_kept(partition.clients, is_kept),
            client_test=_kept(partition.client_test, is_kept),
            val=partition.val[is_kept[partition.val]],
            test=partition.test[is_kept[partition.test]],
            unused=np.sort(np.concatenate([partition.unused, dropped])),
        )
        if labels is not None and len(partition.clients.values):
            partition = dataclasses.replace(partition, skew=_skew(partition.clients, labels))
    return partition_file.encode_pieces(partition)


def _kept(lists: Ragged, is_kept: NDArray[np.bool_]) -> Ragged:
    return lists.without(np.flatnonzero(~is_kept[lists.values]))


def _skew(clients: Ragged, labels: Ints) -> float:
    return skew(run_numbers(clients.sizes), numbered(labels[clients.values])[1])


def _published(path: Path, clients: int | None, labels: Ints) -> PartitionFile:
    read_head(path)
    partition = partition_file.decode(path.read_bytes(), str(path))
    partition.check_labels(labels, str(path))
    if clients not in (None, len(partition.clients)):
        raise DataError(
            f"{path}: has {len(partition.clients):,} clients, but clients is {clients}. "
            "Make them agree."
        )
    return partition
