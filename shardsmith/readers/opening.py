"""Open any dataset that shardsmith wrote, with no framework."""

import collections
import json
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.formats.folder.source import open_folder
from shardsmith.formats.worker_pickle.codec import IMAGE_SHAPE
from shardsmith.formats.written import (
    OPENERS,
    Opener,
    array_header,
    array_labels,
    open_shards,
    pickle_layout,
)
from shardsmith.readers.datasets import Arrays, Dataset, EncodedImages, Examples, MaskedImages
from shardsmith.readers.records import Framed, Ranges, Records, WholeFiles
from shardsmith.readers.selection import Selection, select
from shardsmith.storage.containers import Container
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.packed import PackedFiles

# How a client's folder is indexed when it has been shipped without the manifest.
_UNLISTED: dict[str, Opener] = {
    **OPENERS,
    "folder": lambda at, names, _: open_folder(at / names[0]),
}


def open_dataset(path: StrPath, split: str = "train", client: int | None = None) -> Dataset[Any]:
    """The samples of one split, in the order written.

    ``path`` is a dataset folder, a client's folder, a worker's pickle, or an OUT that holds one
    dataset folder. With no ``client``, it gives the split at the root or else all clients
    together; labels that restart on each client are then numbered through.
    """
    selection = select(path, split, client)
    if selection.content != "classification":
        return _unlabelled(selection)
    if selection.format in ("array", "pickle"):
        return _arrays(selection)
    source = _indexed(selection)
    records: Records
    if isinstance(source.store, LooseFiles):
        records = WholeFiles(source.store.listing)
    else:
        assert isinstance(source.store, PackedFiles)
        records = Ranges(source.store)
    folders = {n: each.source for n, each in source.classes.items() if isinstance(each.source, str)}
    return EncodedImages(records=records, **_labelled(selection, source.labels, folders))


def checked_files(selection: Selection) -> list[Container]:
    """The shards, each as large as the manifest says."""
    files = [Container.at(selection.folder / each.path, each.path) for each in selection.shards]
    for file, shard in zip(files, selection.shards, strict=True):
        if selection.has_manifest and file.size != shard.bytes:
            raise DataError(
                f"{file.path}: has {file.size:,} bytes, but the manifest lists {shard.bytes:,}. "
                "Copy it again, or rebuild the dataset."
            )
    return files


def _indexed(selection: Selection) -> Source:
    pool = Pool(Runtime(workers=1, quiet=True))  # the caller may itself be a worker
    if selection.has_manifest:
        return open_shards(selection.folder, selection.shards, pool)
    names = [shard.path for shard in selection.shards]
    source = _UNLISTED[selection.format](selection.folder, names, pool)
    if source.rejected:
        first = source.rejected[0]
        raise DataError(f"{selection.folder}: {first.item}: {first.reason}")
    return source


def _arrays(selection: Selection) -> Arrays:
    is_pickle = selection.format == "pickle"
    dtype = "<f4" if is_pickle else "|u1"
    stores, labels, shape = [], [], None
    for file in checked_files(selection):
        if is_pickle:
            first, own = pickle_layout(file.path)
            sides: tuple[int, ...] = IMAGE_SHAPE
        else:
            header = array_header(file.path)
            first, sides = header.offset, header.shape[1:]
            if header.dtype != dtype or len(sides) != 3 or shape not in (None, sides):
                raise DataError(f"{file.path}: has the wrong shape, {header.shape}. Rebuild it.")
            own = array_labels(file.path, header.shape[0])
        shape, size = sides, np.dtype(dtype).itemsize * int(np.prod(sides))
        stores.append(PackedFiles.regular(file, len(own), first, size))
        labels.append(own)
    assert shape is not None
    described = _labelled(selection, np.concatenate(labels), {})
    return Arrays(records=Ranges(PackedFiles.joined(stores)), dtype=dtype, shape=shape, **described)


def _unlabelled(selection: Selection) -> Dataset[Any]:
    counts = [shard.records or 0 for shard in selection.shards]
    is_packed = selection.encoding["compression"] != "none"
    records = Framed(checked_files(selection), counts, is_packed)
    described = _labelled(selection, np.full(sum(counts), -1), {})
    if selection.content != "segmentation":
        return Examples(records=records, **described)
    meta = selection.folder / "meta.json"
    try:
        described["nclass"] = json.loads(meta.read_bytes())["num_classes"]
    except (KeyError, OSError, TypeError, ValueError):
        raise DataError(f"{meta}: is missing or damaged. Rebuild the dataset.") from None
    return MaskedImages(records=records, **described)


def _labelled(selection: Selection, labels: Ints, folders: dict[int, str]) -> dict[str, Any]:
    """The fields that every `Dataset` has, but for its records."""
    labels, entries = labels.astype(np.int64), selection.classes
    names = {each.label: each.name or str(each.source) for each in entries} or folders
    if len(names) < len(entries):  # several clients, each counting from 0
        names = {label: each.name or str(each.source) for label, each in enumerate(entries)}
        counts, first, start = collections.Counter(each.client for each in entries), 0, 0
        for shard in selection.shards:  # such a client has one shard
            stop = start + (shard.records or 0)
            labels[start:stop] += first
            first, start = first + counts[shard.client], stop
    names = names or {label: str(label) for label in distinct(labels).tolist() if label >= 0}
    nclass = max(names, default=-1) + 1
    return {"selection": selection, "labels": labels, "nclass": nclass, "class_names": names}
