"""The interface of a format. Sources, readers, `validate` and `inspect` know formats by it alone.

A format of shard files needs a ``name``, `Format.is_shard` and `Format.scan`. If its records are
not byte ranges of those files, it needs `Format.store` too. One that is only ever a source
overrides `Format.open`, and `Format.detect_file` or `Format.detect_folder`. One that `split` writes
names its `Output`, from `formats.writer`.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError, inline
from shardsmith.core.index import SPLITS, ClassName, Skipped, Source, Store, consecutive
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.formats.pairs.record import join_pair, pair_fields
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import (
    IMAGE_CONTENTS,
    LABEL_WORDS,
    Batch,
    Fault,
    ScanOptions,
    Shard,
    ShardFile,
)
from shardsmith.formats.series import (
    extra_split,
    require_whole_series,
    shards_by_split,
    shards_elsewhere,
    split_of_file,
    splits_of_files,
)
from shardsmith.formats.shards import ShardIndex, index_shards, joined
from shardsmith.formats.writer import Output
from shardsmith.sidecars.client import CLIENT_PIPELINE
from shardsmith.sidecars.manifest import ClassEntry, Manifest
from shardsmith.storage.containers import Container
from shardsmith.storage.files import (
    exists,
    is_folder,
    is_link,
)
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.streams import inflate
from shardsmith.storage.walk import (
    Contents,
    contents,
    descend,
    nothing_found,
    require_exists,
    require_not_archive,
)

_WHOLE_NUMBER = re.compile(r"-1|0|[1-9][0-9]{0,8}")  # 007 is a name
UNLABELLED = "%s: its %s split has no labels, so it is left out."
EXTRA = "is of no split train, val or test, so it is left out."


@dataclass(frozen=True, kw_only=True)
class ShardSource(Source):
    """Shards, opened. Labels are -1 where records have none."""

    encoding: Mapping[str, Any]
    shards: Sequence[Shard]
    # The faults behind ``rejected``, each with its file.
    faults: Sequence[Fault]

    @property
    def content(self) -> str:
        """See `ScanOptions.content`."""
        return str(self.encoding.get("content", "classification"))


@dataclass(frozen=True)
class ShardSet:
    """The shards of one dataset, before any is read. ``path`` is their folder, or a lone shard."""

    path: Path
    format: "Format"
    shards: Sequence[Shard] = ()
    manifest: Manifest | None = None
    # What was wrong with the listing. ``is_refused`` if that leaves nothing to read.
    faults: Sequence[Fault] = ()
    is_refused: bool = False
    # The classes that the listing itself declares, as class folders do.
    classes: Sequence[ClassEntry] = field(default=())
    # Whether a build would take ``path`` as its source. `checks.raw.opened` then gives that
    # ``source``, or else the build's ``refusal``.
    is_source: bool = False
    source: Source | None = None
    refusal: str | None = None

    @property
    def is_one_client(self) -> bool:
        """Whether this is a client's folder by itself, whose client.json is its manifest."""
        return self.manifest is not None and self.manifest.pipeline == CLIENT_PIPELINE

    @functools.cached_property
    def root(self) -> Path:
        """The folder that the shards' names are relative to."""
        return (self.path if is_folder(self.path) else self.path.parent).absolute()


class Place(NamedTuple):
    """A folder of a dataset: its root, a split's or a client's. ``prefix`` ends in a slash."""

    prefix: str
    contents: Contents
    split: str | None
    client: int | None


class Format:
    """One way to store a dataset. It has no state, and is listed in `registry.FORMATS`."""

    name: ClassVar[str] = "unknown"  # in flags and manifests
    noun: ClassVar[str] = "shards"  # in messages: "holds no TFRecord shards"
    # What a source of this format holds. See `ScanOptions.content`.
    content: ClassVar[str] = "classification"
    # False for a format that is only ever a source, or that stores no records.
    has_shards: ClassVar[bool] = True
    # What a shard's second file is, if it has one. An index may be missing; labels may not.
    companion: ClassVar[Literal["index", "labels"] | None] = None
    # Whether a record that was cut short shows without a look at its image.
    is_framed: ClassVar[bool] = True
    # Whether a shard says how many records it has, which its scan then checks.
    states_counts: ClassVar[bool] = False
    # How `split` writes it, if it does.
    output: ClassVar[type[Output] | None] = None
    # Whether a source of it may hold several datasets, of which `config` chooses one.
    has_configs: ClassVar[bool] = False
    # Whether a source of it includes all its subfolders, and not only those of its splits.
    takes_subfolders: ClassVar[bool] = False
    # Whether only shardsmith writes it, so that a lone file is checked as a shard of ours.
    is_ours_only: ClassVar[bool] = False
    # The NumPy type of stored pixels, where records are bare planes.
    dtype: ClassVar[str] = "|u1"

    # Detect

    def is_shard(self, path: Path) -> bool:
        """Whether this file is meant as a shard. A damaged one must count, so that it is seen."""
        return False

    def companion_names(self, name: str) -> list[str]:
        """Where the companion of the shard ``name`` may be, the likeliest first."""
        return []

    def detect_file(self, path: Path) -> bool:
        """Whether this file alone is a source of this format."""
        return self.is_shard(path)

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        """Whether this folder, which holds ``found``, is a source of this format."""
        splits = shards_by_split(folder, found, self.is_shard)
        names = [name for split in splits.values() for name in split]
        # Beside class folders, such a file is more likely the archive that they came from.
        return any("/" in name for name in names) or (bool(names) and not found.folders)

    def detect_last(self, folder: Path) -> bool:
        """Whether to take a folder that no format's `detect_folder` has."""
        return False

    def is_evident(self, folder: Path, found: Contents) -> bool:
        """Whether a search for datasets should take a folder that `detect_folder` has."""
        return True

    # Scan

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        """Read one shard through: yield the index of its sound records, and each fault.

        A `DataError` or `OSError` counts as a fault of the whole shard.
        """
        raise DataError(f"is no shard: the format {self.name} has none.")

    def inputs(self, shard: Shard) -> Sequence[str]:
        """The files that decide a shard's index, the shard itself first."""
        return shard.names

    # Read

    def store(
        self, root: Path, indexes: Sequence[ShardIndex], options: ScanOptions, whole: bool
    ) -> Store:
        """What fetches the records of these shards, in order. By default, byte ranges.

        A payload is an image file, uint8 planes if the scan gave ``pixels``, or else a record for
        `fields_of`. With ``whole``, it is always the record, as `stored` gives it.
        """
        files = tuple(file for each in indexes for file in _seekable_files(each))
        firsts = boundaries([len(each.files) for each in indexes])[:-1]
        counts = [len(each.records) for each in indexes]
        file = np.repeat(firsts.astype(np.min_scalar_type(len(files))), counts)
        records = joined([each.records for each in indexes])
        columns = (records.offset, records.size, records.position)
        return PackedFiles(files, file, *columns, self.extractor(options, whole))

    def extractor(self, options: ScanOptions, whole: bool) -> Callable[[bytes], Any] | None:
        """For the default `store`: what turns a byte range into its payload, if they differ."""
        return None

    def stored(self, value: Any, label: int | None) -> bytes:
        """The whole record that the writer makes of this value, less any framing."""
        return join_pair(**value) if isinstance(value, Mapping) else bytes(value)

    def image_of(self, record: Any, options: ScanOptions) -> bytes:
        """The part of a whole record by which duplicates are told, and which is decoded."""
        is_pair = options.content == "segmentation"
        return bytes(pair_fields(record)["image"][0] if is_pair else record)

    def fields_of(self, record: bytes) -> dict[str, Any]:
        """A record that is more than one image: by name, a list of bytes or an array of numbers.

        By default it is an image with its mask.
        """
        return pair_fields(record)

    def record_fault(self, record: bytes) -> str | None:
        """What is wrong with a whole record that decoding its image would not show."""
        return None

    # Open

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        """Open ``path``, a folder or one shard, as a source of labelled images."""
        root, shards = self.source_shards(path, params)
        read = [shard.name for shard in shards]
        if is_folder(path) and (unread := shards_elsewhere(root, read, self.is_shard)):
            log.warning("%s: the shards in %s are not read.", root, inline(unread, 3))
        options = ScanOptions(params=params.part(ReadParams))
        for split in SPLITS[1:]:
            own = [shard for shard in shards if shard.split == split]
            if own and all(self._is_unlabelled(root, shard, options, pool) for shard in own):
                log.warning(UNLABELLED, root, split)
                shards = [shard for shard in shards if shard.split != split]
        options = dataclasses.replace(options, encoding={"content": self.content})
        return dataclasses.replace(self.open_shards(root, shards, options, pool), path=path)

    def _is_unlabelled(self, root: Path, shard: Shard, options: ScanOptions, pool: Pool) -> bool:
        """Whether its records have no label, or all -1, as in a test set that hides them."""
        alone = self.open_shards(root, [shard], options, pool, hashes=False)
        has_images = len(alone) > 0 and alone.content in IMAGE_CONTENTS and not alone.rejected
        return has_images and bool((alone.labels == -1).all())

    def source_shards(self, path: Path, params: ReadParams) -> tuple[Path, list[Shard]]:
        """The folder that holds a source's shards, and those shards, the training split's first."""
        require_exists(path)
        if not is_folder(path):
            if not self.is_shard(path):
                require_not_archive(path, f"a folder of {self.noun}")
            return path.parent, [self.shard_at(path.parent, path.name, "train")]
        by_split = functools.partial(
            shards_by_split, is_shard=self.is_shard, as_v1=params.source_rules == "v1"
        )
        root = descend(path, lambda at, found: bool(by_split(at, found)))
        if root is None:
            raise nothing_found(path, self.noun)
        names = by_split(root, contents(root))
        if "train" not in names:
            raise DataError(
                f"{root}: has shards for {inline(list(names))}, but none for training. "
                "Name the folder that holds both, or a single shard."
            )
        files = [name for name in contents(root).files if self.is_shard(root / name)]
        if extra := self.extra_shards(files):
            log.warning("%s: %s %s", root, inline(extra, 3), EXTRA)
        shards = [self.shard_at(root, name, split) for split in names for name in names[split]]
        return root, self.require_all(root, shards, params)

    def extra_shards(self, names: Sequence[str]) -> list[str]:
        """The shards among ``names`` that are of none of the three splits, and are left out."""
        return extra_split(names)

    def require_all(self, root: Path, shards: list[Shard], params: ReadParams) -> list[Shard]:
        """Raise if a shard is missing. Returns them, with ``records`` if a file lists those."""
        require_whole_series(root, [shard.name for shard in shards])
        return shards

    def open_shards(
        self,
        root: Path,
        shards: Sequence[Shard],
        options: ScanOptions,
        pool: Pool,
        *,
        hashes: bool = True,
        whole: bool = False,
    ) -> ShardSource:
        """These shards in this order, in which each split's must be together.

        Only a build needs ``hashes``, for its source's fingerprint. For ``whole``, see `store`.
        """
        inputs = [(shard, self.inputs(shard)) for shard in shards]
        indexes = index_shards(self.scan, root, inputs, options, pool, hashes)
        _require_alike(root, indexes)
        records = _numbered([each.records for each in indexes])
        options = dataclasses.replace(options, encoding={**records.encoding, **options.encoding})
        counts: collections.Counter[str] = collections.Counter()
        for each in indexes:
            counts[each.shard.split] += len(each.records)
        faults = [
            dataclasses.replace(fault, file=fault.file or each.shard.name)
            for each in indexes
            for fault in each.faults
        ]
        return ShardSource(
            path=root,
            kind=self.name,
            store=self.store(root, indexes, options, whole),
            labels=np.full(len(records), -1) if records.label is None else records.label,
            splits=consecutive(counts),
            classes=records.classes,
            columns={name: column.tolist() for name, column in records.columns.items()},
            pixels=records.pixels,
            encoding=options.encoding,
            shards=shards,
            faults=faults,
            rejected=[Skipped(fault.place(""), fault.message) for fault in faults],
        )

    def keys(self, dataset: ShardSource) -> list[int]:
        """The numbers that name the records of a dataset of ours, if this format names them."""
        return []

    # List

    def shard_at(
        self, root: Path, name: str, split: str | None = None, client: int | None = None
    ) -> Shard:
        """The file ``root / name`` as a shard. Without a ``split``, its name decides."""
        names = self.companion_names(name)
        present = (each for each in names if exists(root / each) or is_link(root / each))
        companion = names[0] if self.companion == "labels" else next(present, None)
        return Shard(name, split or split_of_file(name) or "train", client, companion)

    def listed_shards(self, manifest: Manifest) -> list[Shard]:
        """The shards of a dataset that shardsmith wrote, in record order."""
        listed, shards = {file.path for file in manifest.files}, []
        for file in manifest.shards:
            names = self.companion_names(file.path)
            companion = next((n for n in names if n in listed or self.companion == "labels"), None)
            shards.append(
                Shard(file.path, file.split or "train", file.client, companion, file.records)
            )
        return shards

    def find(self, root: Path, places: Sequence[Place], params: ReadParams) -> ShardSet | None:
        """The dataset of this format in these folders, which have no manifest."""
        shards = [
            self.shard_at(root, place.prefix + name, place.split or split, place.client)
            for place in places
            for name, split in splits_of_files(
                [n for n in place.contents.files if self.is_shard(root / place.prefix / n)]
            ).items()
        ]
        if not shards:
            return None
        extra = set(self.extra_shards([shard.name for shard in shards]))
        faults = [Fault(EXTRA, None, "warning", "files", name) for name in sorted(extra)]
        shards = [shard for shard in shards if shard.name not in extra]
        try:
            shards = self.require_all(root, shards, params)
        except DataError as error:
            faults.append(Fault.of(error, root, "shard", "files"))
        return ShardSet(root, self, shards, faults=faults)


def _seekable_files(index: ShardIndex) -> tuple[Container, ...]:
    """A compressed shard is told how to unpack itself, as far as its sound records reach."""
    records = index.records
    if (compression := records.encoding.get("compression", "none")) == "none":
        return index.files
    length = int((records.offset + records.size).max(initial=0))
    unpack = functools.partial(inflate, compression, length=length)
    return dataclasses.replace(index.files[0], unpack=unpack), *index.files[1:]


def _numbered(batches: Sequence[Batch]) -> Batch:
    """The batches as one, with numbers for any labels that are text."""
    if any(each.label is None and LABEL_WORDS in each.columns for each in batches):
        batches = list(map(_as_words, batches))  # one shard may hold only the class "911"
    records = joined(batches)
    if records.label is not None or LABEL_WORDS not in records.columns:
        return records
    labels, classes = labels_of_texts(records.columns[LABEL_WORDS])
    return dataclasses.replace(records, label=labels, classes=classes)


def labels_of_texts(texts: NDArray[np.str_]) -> tuple[Ints, dict[int, ClassName]]:
    """As in a table: whole numbers are the labels themselves, and names count in text order."""
    words, places = np.unique(texts, return_inverse=True)
    if all(map(_WHOLE_NUMBER.fullmatch, words.tolist())):
        return words.astype(np.int64)[places], {}
    return places, {label: ClassName(word, word) for label, word in enumerate(words.tolist())}


def _as_words(records: Batch) -> Batch:
    if records.label is None or (records.label < 0).any():
        return records
    columns = {**records.columns, LABEL_WORDS: np.array(records.label.tolist(), str)}
    return dataclasses.replace(records, label=None, columns=columns)


def _require_alike(root: Path, indexes: Sequence[ShardIndex]) -> None:
    """Each shard must have as many records as it is listed with, and images of one shape."""
    for each in indexes:
        if each.shard.records not in (None, len(each.records)) and not each.faults:
            raise DataError(
                f"{root / each.shard.name}: holds {len(each.records):,} records, but is listed "
                f"with {each.shard.records:,}. Copy it again."
            )
    filled = [each for each in indexes if len(each.records)]
    for each in filled:
        if each.records.pixels != filled[0].records.pixels:
            raise DataError(
                f"{root / each.shard.name}: has images of another shape than "
                f"{filled[0].shard.name}. Keep the shards of one dataset together."
            )
