"""Open the shards that shardsmith wrote: one opener for each output format."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError, inline, located
from shardsmith.core.impostors import read_head
from shardsmith.core.index import Kind, RawPixels, Skipped, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.formats.array import npy
from shardsmith.formats.recordio.source import open_recordio
from shardsmith.formats.tfrecord import source as tfrecord
from shardsmith.formats.tfrecord.runs import Keys
from shardsmith.formats.webdataset import source as webdataset
from shardsmith.formats.worker_pickle import codec as worker_pickle
from shardsmith.images.cifar import restore
from shardsmith.sidecars.manifest import MANIFEST, FileEntry, read_manifest
from shardsmith.storage.containers import hash_containers
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.walk import list_files

# Indexes the named shards of a folder, as one training split.
Opener = Callable[[Path, list[str], Pool], Source]


def open_shards(folder: Path, shards: Sequence[FileEntry], pool: Pool) -> Source:
    """These shards of one dataset, in this order, as one training split with labels as written."""
    formats = sorted({str(shard.format) for shard in shards})
    if len(formats) != 1 or formats[0] not in OPENERS:
        found = f"shards of {inline(formats)}" if formats else "no shards"
        raise inconsistent(folder / MANIFEST, f"lists {found}, where one known format is needed")
    source = OPENERS[formats[0]](folder, [shard.path for shard in shards], pool)
    if source.rejected:
        first = source.rejected[0]
        raise DataError(f"{folder}: {first.item}: {first.reason} Run `shardsmith validate` on it.")
    if len(source) != (listed := sum(shard.records or 0 for shard in shards)):
        raise DataError(
            f"{folder}: holds {len(source):,} records where its manifest lists {listed:,}. "
            "Run `shardsmith validate` on it."
        )
    return source


def inconsistent(path: Path, fault: str) -> DataError:
    return DataError(f"{path}: {fault}. Copy the dataset again, or rebuild it.")


def array_header(path: Path) -> npy.Header:
    """The header of a .npy file that is as long as it says."""
    head = read_head(path)
    with located(path):
        header = npy.parse_header(head)
        _require_size(path, header.file_bytes)
    return header


def array_labels(images: Path, count: int) -> Ints:
    """The labels that go with a file of ``count`` images."""
    path = images.with_name(images.name.replace("_images.npy", "_labels.npy"))
    header = array_header(path)
    if (header.dtype, header.shape) != ("<i8", (count,)):
        raise DataError(f"{path}: has the shape {header.shape}, for {count:,} images. Rebuild it.")
    return np.fromfile(path, "<i8", offset=header.offset)


def pickle_layout(path: Path) -> tuple[int, Ints]:
    """Where a worker pickle's images begin, and their labels."""
    parsed = worker_pickle.parse_head(read_head(path))
    with located(path):
        if parsed is None:
            raise DataError("is not a worker pickle that shardsmith wrote. Rebuild it.")
        first = len(worker_pickle.head(*parsed))
        end = first + parsed[0] * worker_pickle.IMAGE_BYTES
        _require_size(path, end + len(worker_pickle.tail(np.zeros(parsed[0], np.int32), parsed[1])))
    offset = end + worker_pickle.labels_offset(*parsed)
    return first, np.fromfile(path, "<i4", parsed[0], offset=offset)


def _require_size(path: Path, expected: int) -> None:
    if (size := path.stat().st_size) != expected:
        raise DataError(f"has {size:,} bytes, but its header calls for {expected:,}. Rebuild it.")


def _source(folder: Path, kind: Kind, store: Store, labels: Sequence[Ints]) -> Source:
    joined = np.concatenate(labels)
    return Source(
        path=folder, kind=kind, store=store, labels=joined, splits={"train": range(len(joined))}
    )


def _recordio(folder: Path, names: list[str], pool: Pool) -> Source:
    sources = [open_recordio(folder / name, pool) for name in names]
    stores = []
    for name, source in zip(names, sources, strict=True):
        assert isinstance(source.store, PackedFiles)
        within = PurePosixPath(name).parent
        files = tuple(dataclasses.replace(f, name=str(within / f.name)) for f in source.store.files)
        stores.append(dataclasses.replace(source.store, files=files))
    return _source(folder, "recordio", PackedFiles.joined(stores), [s.labels for s in sources])


def _arrays(folder: Path, names: list[str], pool: Pool) -> Source:
    label_names = [name.replace("_images.npy", "_labels.npy") for name in names]
    files = hash_containers(folder, [*names, *label_names], pool)
    stores, labels = [], []
    for file, label_file in zip(files, files[len(names) :], strict=False):
        header = array_header(file.path)
        if header.dtype != "|u1" or len(header.shape) != 4:
            raise DataError(f"{file.path}: has the shape {header.shape}, not N x 3 x H x W.")
        count, *shape = header.shape
        store = PackedFiles.regular(file, count, header.offset, int(np.prod(shape)))
        stores.append(dataclasses.replace(store, files=(file, label_file)))
        labels.append(array_labels(file.path, count))
    source = _source(folder, "pixels", PackedFiles.joined(stores), labels)
    return dataclasses.replace(source, pixels=RawPixels(*shape))


def _pickles(folder: Path, names: list[str], pool: Pool) -> Source:
    stores, labels = [], []
    for file in hash_containers(folder, names, pool):
        first, own = pickle_layout(file.path)
        store = PackedFiles.regular(file, len(own), first, worker_pickle.IMAGE_BYTES)
        stores.append(dataclasses.replace(store, extract=restore))
        labels.append(own)
    source = _source(folder, "pixels", PackedFiles.joined(stores), labels)
    return dataclasses.replace(source, pixels=RawPixels(*worker_pickle.IMAGE_SHAPE))


def _images(folder: Path, names: list[str], pool: Pool) -> Source:
    if stray := [name for name in names if name.count("/") < 2]:
        raise inconsistent(folder / MANIFEST, f"lists {stray[0]}, which is not SPLIT/CLASS/FILE")
    rejected: list[Skipped] = []
    listing = list_files(folder, names, rejected)
    classes = [name.rsplit("/", 2)[-2] for name in listing.names]
    # The manifest lists a file, if only a marker, in every class folder of every split.
    split = f"{names[0].rsplit('/', 2)[0]}/"
    paths = (file.path for file in read_manifest(folder).files if file.path.startswith(split))
    folders = sorted({path.removeprefix(split).partition("/")[0] for path in paths} | set(classes))
    label_of = {name: label for label, name in enumerate(folders)}
    labels = np.array([label_of[name] for name in classes], np.int32)
    source = _source(folder, "folder", LooseFiles(listing), [labels])
    return dataclasses.replace(source, rejected=rejected)


OPENERS: dict[str, Opener] = {
    "recordio": _recordio,
    "array": _arrays,
    "pickle": _pickles,
    "folder": _images,
    "tfrecord": lambda at, names, pool: tfrecord.read_shards(
        at, at, {"train": names}, pool, Keys()
    ),
    "webdataset": lambda at, names, pool: webdataset.read_shards(at, at, {"train": names}, pool),
}
