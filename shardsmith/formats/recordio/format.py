"""MXNet's RecordIO: a .rec of labelled images, and an .idx that gives each a key."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.formats.base import EXTRA, Format
from shardsmith.formats.params import Layout, ReadParams
from shardsmith.formats.recordio import codec
from shardsmith.formats.recordio.layout import (
    detect_layout,
    header_faults,
    header_records,
    record_zero,
)
from shardsmith.formats.recordio.records import Marks, RecordTable, read_table
from shardsmith.formats.recordio.writer import RecordIOOutput
from shardsmith.formats.scan import Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.series import shards_by_split, splits_of_files
from shardsmith.formats.shards import ShardIndex
from shardsmith.images.sniff import image_type
from shardsmith.storage.files import (
    is_folder,
)
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.streams import first_bytes
from shardsmith.storage.walk import (
    Contents,
    contents,
    descend,
    nothing_found,
    require_exists,
    require_not_archive,
)

_SAMPLED_RECORDS = 8
NOT_CLASSIFICATION = "so this is not a classification set."
SEVERAL_SETS = "Name one of those files."


class RecordIOFormat(Format):
    name, noun, companion = "recordio", "RecordIO", "index"
    output = RecordIOOutput
    states_counts = True

    def is_shard(self, path: Path) -> bool:
        return path.name.lower().endswith(".rec")

    def companion_names(self, name: str) -> list[str]:
        stem = name.removesuffix(Path(name).suffix)
        return [f"{stem}.idx", f"{stem}.IDX"]

    def detect_file(self, path: Path) -> bool:
        return self.is_shard(path) or first_bytes(path, 4) == codec.MAGIC.to_bytes(4, "little")

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        has_rec = any(self.is_shard(folder / name) for name in found.files)
        return has_rec or self._has_split_folders(folder, found)

    def _has_split_folders(self, folder: Path, found: Contents) -> bool:
        """Whether there is no .rec here, but in the folders of several splits."""
        if any(self.is_shard(folder / name) for name in found.files):
            return False
        return len(shards_by_split(folder, found, self.is_shard)) > 1

    def source_shards(self, path: Path, params: ReadParams) -> tuple[Path, list[Shard]]:
        """``path`` is a .rec, or a folder with one for training and perhaps for val and test."""
        if is_folder(path) and self._has_split_folders(path, contents(path)):
            return super().source_shards(path, params)
        rec = self._find_rec(path)
        root, shards = rec.parent, [self.shard_at(rec.parent, rec.name, "train")]
        if is_folder(path) and params.source_rules != "v1":
            others = [n for n in contents(root).files if self.is_shard(root / n) and n != rec.name]
            split_of = splits_of_files([rec.name, *others])
            for split in SPLITS[1:]:
                shards += [self.shard_at(root, n, split) for n in others if split_of[n] == split]
            if extra := self.extra_shards([rec.name, *others]):
                log.warning("%s: %s %s", root, inline(extra, 3), EXTRA)
        for shard in shards:
            if not shard.companion:
                log.warning(
                    "%s: has no .idx. Its keys are the ids in its headers, else its positions.",
                    root / shard.name,
                )
        return root, shards

    def extra_shards(self, names: Sequence[str]) -> list[str]:
        """Beside the one for training, such as InsightFace's sets for verification."""
        split_of = splits_of_files([name for name in names if "/" not in name])
        here = [name for name, split in split_of.items() if split not in SPLITS[1:]]
        training = _for_training(here)
        return [name for name in here if training not in (None, name)]

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Gives a plain set in the order of its .idx, as Gluon reads it, and others by key."""
        if (records := (yield from read_table(file, options))) is None:
            return
        zero, stated = record_zero(records), options.encoding.get("layout")
        known = next((x for x in get_args(Layout) if x == stated), options.params.source_layout)
        layout = known or detect_layout(records, zero, options.validates)
        is_meant = ~header_records(records, zero, layout)
        if options.validates:
            yield from _lesser_faults(file.shard, options, records, is_meant, layout)
        for key in records.key[is_meant & ~records.has_payload].tolist():
            yield Fault("holds no image.", f"record {key}")
        is_image = is_meant & records.has_payload
        by_key = layout != "plain" or options.params.source_rules == "v1"
        rows = _by_ascending_key(records, is_image) if by_key else _as_listed(records, is_image)
        keys, labels = records.key[rows], records.label[rows]
        with np.errstate(invalid="ignore"):  # NaN
            is_class = (labels >= 0) & (labels < codec.LABEL_LIMIT) & (labels == np.floor(labels))
        is_unlabelled = options.content is None and len(labels) > 0 and (labels == -1).all()
        for row in [] if is_unlabelled else np.flatnonzero(~is_class).tolist():
            message = f"has the label {labels[row]:g}, which is no whole number from 0,"
            yield Fault(f"{message} {NOT_CLASSIFICATION}", f"record {keys[row]}", "shard", "labels")
        if not (options.validates or options.is_ours):
            _require_classification(records, np.flatnonzero(is_image))
        yield Batch(
            position=keys,
            offset=records.offset[rows],
            size=records.size[rows],
            label=None if is_unlabelled else np.where(is_class, labels, 0).astype(np.int32),
            encoding={"layout": layout, **({"content": "images"} if is_unlabelled else {})},
        )

    def store(
        self, root: Path, indexes: Sequence[ShardIndex], options: ScanOptions, whole: bool
    ) -> Store:
        ranges = super().store(root, indexes, options, whole)
        assert isinstance(ranges, PackedFiles)
        return dataclasses.replace(ranges, extract=codec.payload_of, locate=codec.payload_spans)

    def _find_rec(self, path: Path) -> Path:
        require_exists(path)
        if not is_folder(path):
            require_not_archive(path, "a RecordIO set")
            return path.with_suffix(".rec") if path.suffix == ".idx" else path
        folder = descend(path, self.detect_folder)
        if folder is None:
            raise nothing_found(path, "train.rec")
        names = [name for name in contents(folder).files if self.is_shard(folder / name)]
        if (name := _for_training(names)) is None:
            raise DataError(f"{folder}: has no train.rec, but {inline(names)}. {SEVERAL_SETS}")
        return folder / name


def _for_training(names: list[str]) -> str | None:
    """train.rec, or else the only one whose name says so, or else the only one."""
    named = [name for name, split in splits_of_files(names).items() if split == "train"]
    choices = ([name for name in names if name == "train.rec"], named, names)
    return next((each[0] for each in choices if len(each) == 1), None)


def open_recordio(path: Path, pool: Pool, layout: Layout | None = None) -> Source:
    """The training images of a RecordIO set, by ascending key."""
    return RecordIOFormat().open(path, ReadParams(source_layout=layout, source_rules="v1"), pool)


def _lesser_faults(
    shard: Shard, options: ScanOptions, records: RecordTable, is_image: Marks, layout: Layout
) -> Iterator[Fault]:
    """The faults of a shard that do not hinder reading it."""
    if not shard.companion:
        yield Fault("has no .idx, which MXNet needs to shuffle or seek.", None, "warning", "index")
    yield from header_faults(records, is_image, layout, options.is_ours, shard.client)
    if options.is_ours:
        for key in records.key[records.has_stray_field | (is_image & (records.flag > 0))].tolist():
            yield Fault("has a damaged header. Copy the file again.", f"record {key}", "error")


def _as_listed(records: RecordTable, is_image: Marks) -> Ints | slice:
    if (order := records.listed_order) is not None:
        return order[is_image[order]]
    return slice(None) if is_image.all() else np.flatnonzero(is_image)


def _by_ascending_key(records: RecordTable, is_image: Marks) -> Ints | slice:
    """A slice where one will do, as it does for every published set: it copies nothing."""
    first, count = int(is_image.argmax()), int(np.count_nonzero(is_image))
    run = slice(first, first + count)
    if is_image[run].all() and (records.key[run][1:] > records.key[run][:-1]).all():
        return run
    rows = np.flatnonzero(is_image)
    return rows[np.argsort(records.key[rows], kind="stable")]


def _require_classification(records: RecordTable, rows: Ints) -> None:
    """Judged by a few of these records."""
    if not len(rows):
        raise DataError(f"holds no images, {NOT_CLASSIFICATION}")
    places = distinct(np.linspace(0, len(rows) - 1, _SAMPLED_RECORDS).astype(np.int64))
    sample = [(image_type(each.payload), each.labels) for each in map(records.read, rows[places])]
    if not any(kind for kind, _ in sample):
        raise DataError(f"its records are no images, {NOT_CLASSIFICATION}")
    if all(_lists_objects(labels) for _, labels in sample):
        raise DataError(f"its labels are lists of boxes, {NOT_CLASSIFICATION}")


def _lists_objects(labels: tuple[float, ...]) -> bool:
    """im2rec's detection labels: the header's width, an object's width, the rest, the objects."""
    if len(labels) < 7 or not (2 <= labels[0] < len(labels) and labels[1] >= 5):
        return False
    return (len(labels) - labels[0]) % labels[1] == 0
