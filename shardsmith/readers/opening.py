"""Open any dataset that shardsmith wrote, with no framework."""

import collections
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.formats.dataset import open_whole
from shardsmith.formats.pairs.record import count_mask_classes
from shardsmith.formats.scan import IMAGE_CONTENTS
from shardsmith.readers.datasets import Arrays, Dataset, EncodedImages, Examples, MaskedImages
from shardsmith.readers.records import RecordReader
from shardsmith.readers.selection import Selection, select


def open_dataset(path: StrPath, split: str = "train", client: int | None = None) -> Dataset[Any]:
    """The samples of one split, in the order written.

    ``path`` is a dataset folder, a client's folder, a worker's pickle, or an OUT that holds one
    dataset folder. With no ``client``, it gives the split at the root or else all clients
    together; labels that restart on each client are then numbered through.
    """
    return open_selection(select(path, split, client))


def open_selection(selection: Selection) -> Dataset[Any]:
    selection.require_sizes()
    dataset, dtype = selection.dataset, selection.dataset.format.dtype
    pool = Pool(Runtime(workers=1, quiet=True))  # the caller may itself be a worker
    source = open_whole(dataset, selection.shards, pool, whole=dtype != "|u1")
    fields = {
        "selection": selection,
        "records": RecordReader(dataset.root, source.store),
        **_classes(selection, source.labels),
    }
    if pixels := source.pixels:
        return Arrays(dtype=dtype, shape=(pixels.channels, pixels.height, pixels.width), **fields)
    if source.content in IMAGE_CONTENTS:
        return EncodedImages(**fields)
    if source.content != "segmentation":
        return Examples(**fields)
    fields["nclass"] = count_mask_classes([each.label for each in selection.classes])
    return MaskedImages(**fields)


def _classes(selection: Selection, labels: Ints) -> dict[str, Any]:
    """The fields ``labels``, ``nclass`` and ``class_names`` of a `Dataset`."""
    labels, entries = labels.astype(np.int64), selection.classes
    names = {each.label: each.name or str(each.source) for each in entries}
    if len(names) < len(entries):  # several clients, each counting from 0
        names = {label: each.name or str(each.source) for label, each in enumerate(entries)}
        counts, first, start = collections.Counter(each.client for each in entries), 0, 0
        for shard in selection.shards:  # such a client has one shard
            stop = start + (shard.records or 0)
            labels[start:stop] += first
            first, start = first + counts[shard.client], stop
    names = names or {label: str(label) for label in distinct(labels).tolist() if label >= 0}
    return {"labels": labels, "nclass": max(names, default=-1) + 1, "class_names": names}
