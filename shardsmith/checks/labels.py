"""Labels are in range, every class is in training, and identities keep to one client."""

from collections import defaultdict

import numpy as np

from shardsmith.checks.counts import rows_by_owner
from shardsmith.checks.recount import Recount
from shardsmith.checks.scanning import ShardResult
from shardsmith.core.errors import inline
from shardsmith.core.progress import counted
from shardsmith.formats.scan import Owner, Shard
from shardsmith.sidecars.manifest import CLASSES, ClassEntry

# These may give a class to no client, and then list its samples as unused.
_MAY_LEAVE_CLASSES = ("pathological", "extended-dirichlet", "distribution")


def check_labels(found: Recount) -> None:
    if found.label_counts:
        found.checks.add("labels")
        _check_range(found)
        if not (found.damaged or found.dataset.is_one_client):  # a client may well lack a class
            _check_training(found)
        _check_identities(found)
    elif found.classes and any(result.mask_values for result in found.results):
        found.checks.add("labels")
        _check_mask_values(found)


def _check_range(found: Recount) -> None:
    declared: defaultdict[int | None, set[int]] = defaultdict(set)
    for entry in found.classes:
        declared[entry.client].add(entry.label)
    wrong: defaultdict[Owner, list[int]] = defaultdict(list)
    for each in found.label_counts:
        if found.classes:
            unknown = set(each.labels) - declared[None] - declared[each.client]
            wrong[each.split, each.client] = sorted(unknown)
        elif each.split != "test":  # a published test set may hide its labels as -1
            wrong[each.split, each.client] = [label for label in each.labels if label < 0]
    for shard, result in found:
        if result.labels is not None and wrong[shard.owner]:
            _report_labels(found, shard, result, wrong[shard.owner])


def _report_labels(found: Recount, shard: Shard, result: ShardResult, wrong: list[int]) -> None:
    assert result.labels is not None
    expected = f"is not in {CLASSES}" if found.classes else "is below 0"
    for row in np.flatnonzero(np.isin(result.labels, wrong)).tolist():
        file, position = found.label_place(shard, result, row)
        message = f"has the label {result.labels[row]}, which {expected}."
        found.log.error("labels", file, message, position)


def _check_training(found: Recount) -> None:
    """A probe set or a gallery has no training split, and must itself hold every class."""
    training = [each for each in found.true_counts if each.split == "train"] or found.true_counts
    held: defaultdict[int | None, set[int]] = defaultdict(set)
    for each in training:
        for client in {None, each.client}:
            held[client].update(each.labels)
    if not found.classes:
        for each in found.true_counts:
            if unseen := [n for n in each.labels if n >= 0 and n not in held[None]]:
                name = next(
                    s.name for s in found.dataset.shards if s.owner == (each.split, each.client)
                )
                labels = f"{counted(len(unseen), 'label')} that training lacks"
                found.log.warning("labels", name, f"{each.split} has {labels}: {inline(unseen)}.")
        return
    if absent := [each for each in found.classes if each.label not in held[each.client]]:
        message = f"has {counted(len(absent), 'class', 'classes')} absent from training"
        message += f": {inline(list(map(_class_text, absent)))}."
        excuse = _excuse(found, {each.label for each in absent})
        say = found.log.warning if excuse else found.log.error
        file = CLASSES if found.is_described else "."
        say("labels", file, f"{message} {excuse or 'Add images, or drop them.'}")


def _excuse(found: Recount, absent: set[int]) -> str | None:
    """Why it is no error that training lacks these labels, if it is none."""
    partition, dataset = found.partition, found.dataset
    if partition and partition.scheme in _MAY_LEAVE_CLASSES and len(partition.unused):
        return "The partition uses none of their samples."
    if _is_extended(found):
        return "An earlier version fixed their labels."
    # An empty class folder stays an error, since torchvision does not open such a tree.
    is_listed = dataset.source is not None and dataset.format.name != "folder"
    return "The source has none to train on." if is_listed or _source_lacks(found, absent) else None


def _is_extended(found: Recount) -> bool:
    """Whether an earlier version fixed the places and labels, whatever other rule that breaks."""
    return bool(found.partition and found.partition.classes)


def _source_lacks(found: Recount, labels: set[int]) -> bool:
    """Whether the build only kept the labels of empty class folders, and drew none of them away."""
    manifest, partition = found.dataset.manifest, found.partition
    if not manifest or manifest.pipeline not in ("split", "imagefolder"):
        return False
    drawn = rows_by_owner(partition) if partition else {}
    holdouts = (each for each in found.true_counts if (each.split, each.client) in drawn)
    return all(labels.isdisjoint(each.labels) for each in holdouts)


def _check_identities(found: Recount) -> None:
    manifest, partition = found.dataset.manifest, found.partition
    is_face = (manifest and manifest.pipeline == "face") or any(c.client for c in found.classes)
    if not (is_face or (partition and partition.scheme == "by-class")):
        return
    first_file = {shard.client: shard.name for shard in reversed(found.dataset.shards)}
    holders: dict[int | str | None, int] = {}
    for each in found.true_counts:
        if each.client is None:
            continue
        found.checks.add("identities")
        for label in each.labels:
            identity = found.source_class(each.client, label)
            if identity is not None and holders.setdefault(identity, each.client) != each.client:
                clients = f"client {each.client} and on client {holders[identity]}"
                message = f"is the identity {identity}, which is on {clients}."
                file = first_file.get(each.client, CLASSES)
                say, fix = found.log.error, "Rebuild the dataset."
                if _is_extended(found):
                    say, fix = found.log.warning, "A relabelled sample has kept its client."
                say("identities", file, f"{message} {fix}", f"label {label}")


def _check_mask_values(found: Recount) -> None:
    declared, trained = {each.label for each in found.classes}, set()
    for shard, result in found:
        trained |= result.mask_values if shard.split == "train" else set()
        if unknown := sorted(result.mask_values - declared):
            message = f"has masks with the values {inline(unknown)}, which are not in {CLASSES}."
            found.log.error("labels", shard.name, message)
    if found.damaged or found.dataset.is_one_client:
        return
    # A palette names every class that a mask might have, so a small set may well lack some.
    if absent := [each for each in found.classes if each.label not in trained]:
        names = inline(list(map(_class_text, absent)))
        file = CLASSES if found.is_described else "."
        found.log.warning("labels", file, f"has classes in no training mask: {names}.")


def _class_text(entry: ClassEntry) -> str:
    name = entry.name or (entry.source if entry.source != entry.label else None)
    text = f"{entry.label}" if name is None else f"{entry.label} ({name})"
    return text if entry.client is None else f"{text} of client {entry.client}"
