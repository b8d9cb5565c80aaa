"""A RecordIO set as a source: its images by ascending key."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import Skipped, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.recordio.layout import Layout, bookkeeping, detect_layout, record_zero
from shardsmith.formats.recordio.scan import Records, read_record, scan
from shardsmith.images.sniff import image_type
from shardsmith.storage.containers import Container, hash_containers, index_containers
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.walk import (
    Contents,
    contents,
    descend,
    nothing_found,
    require_exists,
    require_not_archive,
)

_SAMPLED_RECORDS = 8
_NOT_CLASSIFICATION = "so this is not a classification set."


def open_recordio(path: Path, pool: Pool, layout: Layout | None = None) -> Source:
    """``path`` is a .rec, or a folder with train.rec or with no other .rec than one."""
    rec = find_rec(path)
    files, records = index_rec(rec, pool)
    if len(files) == 1:
        log.warning(
            "%s: has no .idx. Its keys are the ids in its headers, else its positions.", rec
        )
    zero = record_zero(rec, records)
    is_meant = ~bookkeeping(rec, records, zero, layout or detect_layout(records, zero))
    rejected = [
        Skipped(f"{rec.name}, record {key}", "holds no picture.")
        for key in records.key[is_meant & ~records.has_payload].tolist()
    ]
    rows = _by_ascending_key(records, is_meant & records.has_payload)
    columns = (records.offset[rows], records.size[rows], records.key[rows])
    file = np.zeros(len(columns[0]), np.uint8)
    store = PackedFiles(files, file, *columns, recordio.payload_of, recordio.payload_spans)
    labels = _class_labels(rec, store, records.label[rows])
    return Source(
        path=path,
        kind="recordio",
        store=store,
        labels=labels,
        splits={"train": range(len(labels))},
        rejected=rejected,
    )


def index_rec(rec: Path, pool: Pool) -> tuple[tuple[Container, ...], Records]:
    """The .rec and its .idx, if it has one, and every record in it."""
    index = rec.with_suffix(".IDX" if rec.suffix == ".REC" else ".idx").absolute()
    has_index = index.exists() or index.is_symlink()
    others = hash_containers(index.parent, [index.name] * has_index, pool)
    indexer = functools.partial(scan, index if has_index else None)
    unhashing = functools.partial(indexer, hashes=False)
    ((file, entry),) = index_containers(
        rec.parent, [rec.name], indexer, "recordio", pool, others, unhashing
    )
    return (file, *others), Records(*(entry.arrays[f.name] for f in dataclasses.fields(Records)))


def find_rec(path: Path) -> Path:
    require_exists(path)
    if not path.is_dir():
        require_not_archive(path, "a RecordIO set")
        return path.with_suffix(".rec") if path.suffix == ".idx" else path
    folder = descend(path, lambda _, found: bool(rec_names(found)))
    if folder is None:
        raise nothing_found(path, "train.rec")
    names = rec_names(contents(folder))
    if "train.rec" not in names and len(names) > 1:
        raise DataError(
            f"{folder}: has no train.rec, but {inline(names)}. Name one of those files."
        )
    return folder / ("train.rec" if "train.rec" in names else names[0])


def rec_names(found: Contents) -> list[str]:
    return [name for name in found.files if name.lower().endswith(".rec")]


def _by_ascending_key(records: Records, is_image: NDArray[np.bool_]) -> Ints | slice:
    """A slice where one will do, as it does for every published set: it copies nothing."""
    first, count = int(is_image.argmax()), int(np.count_nonzero(is_image))
    run = slice(first, first + count)
    if is_image[run].all() and (records.key[run][1:] > records.key[run][:-1]).all():
        return run
    rows = np.flatnonzero(is_image)
    return rows[np.argsort(records.key[rows], kind="stable")]


def _class_labels(rec: Path, store: PackedFiles, labels: NDArray[np.float32]) -> Ints:
    if not len(labels):
        raise DataError(f"{rec}: holds no images, {_NOT_CLASSIFICATION}")
    with np.errstate(invalid="ignore"):  # NaN
        is_class = (labels >= 0) & (labels < 2**31) & (labels == np.floor(labels))
    if not is_class.all():
        row = int(is_class.argmin())
        raise DataError(
            f"{rec}, record {store.position[row]}: has the label {labels[row]:g}, "
            f"which is no whole number from 0, {_NOT_CLASSIFICATION}"
        )
    rows = distinct(np.linspace(0, len(labels) - 1, _SAMPLED_RECORDS).astype(np.int64))
    records = (read_record(rec, int(store.offset[row]), int(store.sizes[row])) for row in rows)
    sample = [(image_type(each.payload), each.labels) for each in records]
    if not any(kind for kind, _ in sample):
        raise DataError(f"{rec}: its records are no images, {_NOT_CLASSIFICATION}")
    if all(_lists_objects(own) for _, own in sample):
        raise DataError(f"{rec}: its labels are lists of boxes, {_NOT_CLASSIFICATION}")
    return labels.astype(np.int32)


def _lists_objects(labels: tuple[float, ...]) -> bool:
    """im2rec's detection labels: the header's width, an object's width, the rest, the objects."""
    if len(labels) < 7 or not (2 <= labels[0] < len(labels) and labels[1] >= 5):
        return False
    return (len(labels) - labels[0]) % labels[1] == 0
