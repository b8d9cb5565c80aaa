"""The two formats. They differ in where their files lie, and share how a table is read."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from shardsmith.core.errors import DataError, located
from shardsmith.core.index import SPLITS, ClassName, Source, Store, consecutive, named_splits
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.formats.base import Format, Place, ShardSet, ShardSource
from shardsmith.formats.huggingface import layout
from shardsmith.formats.huggingface.layout import Config
from shardsmith.formats.huggingface.writer import ArrowOutput, ParquetOutput
from shardsmith.formats.params import ReadParams
from shardsmith.formats.scan import Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.shards import ShardIndex
from shardsmith.images.sniff import is_image_name
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.storage.containers import hash_containers
from shardsmith.storage.files import is_file, is_folder, read_bytes
from shardsmith.storage.walk import Contents, any_below, contents
from shardsmith.tables.samples import Cells, may_be_flag, may_give_split, read_splits

_TEST = SPLITS.index("test")


class _TableFormat(Format, ABC):
    """pyarrow comes with `tables` and `store`, so only the methods that need them import them."""

    suffix: ClassVar[str]
    takes_subfolders = True

    @abstractmethod
    def config(self, root: Path, params: ReadParams) -> Config:
        """The files of the folder ``root`` that are to be read."""

    def files_in(self, folder: Path, found: Contents) -> list[str]:
        return [name for name in found.files if self.is_shard(folder / name)]

    def is_shard(self, path: Path) -> bool:
        return path.suffix.lower() == self.suffix

    def scan(self, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
        from shardsmith.formats.huggingface.store import scan_table

        return scan_table(file, options)

    def store(
        self, root: Path, indexes: Sequence[ShardIndex], options: ScanOptions, whole: bool
    ) -> Store:
        from shardsmith.formats.huggingface.store import TableStore

        return TableStore.of(root, indexes)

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
        """Open these shards, with the tables' scalar columns as metadata."""
        from shardsmith.formats.huggingface.store import ScalarColumns, TableStore

        source = super().open_shards(root, shards, options, pool, hashes=hashes, whole=whole)
        assert isinstance(source.store, TableStore)
        return dataclasses.replace(source, columns=ScalarColumns(source.store))

    def open(self, path: Path, params: ReadParams, pool: Pool) -> Source:
        if is_folder(path):
            root, config = path, self.config(path, params)
        else:
            root, config = path.parent, Config({"train": [path.name]})
        words = layout.our_splits(root, config.files)
        for word in words.values() if is_folder(path) else ():
            layout.require_no_gaps(root, config.files[word])
        words, label_key = _labelled_splits(root, config, words, params)
        shards = [Shard(name, split) for split in words for name in config.files[words[split]]]
        options = ScanOptions(params=params.part(ReadParams), encoding={"content": self.content})
        source = self.open_shards(root, shards, options, pool)
        for split, word in words.items():
            stated, found = config.stated_rows(word), len(source.splits[split])
            if stated is not None and found + len(source.rejected) < stated:
                raise DataError(
                    f"{root}: its {word} split has {found:,} rows, but {layout.CARD} says "
                    f"{stated:,}. Download the missing files, or correct num_examples."
                )
        source = _with_splits_of_column(source, label_key, params)
        if not source.classes:
            source = _with_names_of_card(source, root / shards[0].name, config, label_key, pool)
        ignored = sum(map(len, config.files.values())) - len(shards)
        return dataclasses.replace(source, path=path, ignored=ignored)

    def find(self, root: Path, places: Sequence[Place], params: ReadParams) -> ShardSet | None:
        try:
            shards = [shard for place in places for shard in self._shards_in(root, place)]
            if not shards or not _may_hold_images(root / shards[0].name):
                return None
            layout.require_no_gaps(root, [shard.name for shard in shards])
        except DataError as error:
            fault = Fault.of(error, root, "shard", "files")
            return ShardSet(root, self, faults=[fault], is_refused=True)
        return ShardSet(root, self, shards, classes=_declared(root / shards[0].name, params))

    def _shards_in(self, root: Path, place: Place) -> Iterator[Shard]:
        files = layout.by_split(self.files_in(root / place.prefix, place.contents))
        splits = named_splits(files)
        for word, names in files.items():
            split = place.split or splits.get(word, "train")
            yield from (Shard(place.prefix + name, split, place.client) for name in names)


class ParquetFormat(_TableFormat):
    name, noun, suffix = "parquet", "Parquet files", ".parquet"
    output = ParquetOutput
    has_configs = True

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        """Whether the folder holds such tables. One of labels beside folders of images is none."""
        first = layout.first_parquet(folder, found)
        return first is not None and _may_hold_images(first)

    def detect_last(self, folder: Path) -> bool:
        """Configs without a card, tables without images, or only a script: `open` says which."""
        if any_below(folder, is_image_name):
            return False
        return bool(_loading_script(folder)) or any_below(folder, layout.is_parquet)

    def config(self, root: Path, params: ReadParams) -> Config:
        if (script := _loading_script(root)) and not any_below(root, layout.is_parquet):
            raise DataError(
                f"{root}: has the loading script {script}, which is never run, and no Parquet "
                "files. Download the dataset's revision refs/convert/parquet."
            )
        return layout.parquet_config(root, params.config)


class ArrowFormat(_TableFormat):
    name, noun, suffix = "huggingface", "what `save_to_disk` wrote", ".arrow"
    output = ArrowOutput

    def files_in(self, folder: Path, found: Contents) -> list[str]:
        is_saved = layout.INFO in found.files  # many programs write a state.json
        return layout.arrow_files(folder, found) if is_saved else super().files_in(folder, found)

    def detect_folder(self, folder: Path, found: Contents) -> bool:
        if layout.DICT in found.files or {layout.STATE, layout.INFO} <= set(found.files):
            return True
        if names := super().files_in(folder, found):
            return _may_hold_images(folder / names[0])
        splits = [folder / name for name in named_splits(found.folders)]
        return any(is_file(each / layout.STATE) and is_file(each / layout.INFO) for each in splits)

    def config(self, root: Path, params: ReadParams) -> Config:
        return layout.arrow_config(root)


def _may_hold_images(path: Path) -> bool:
    """A damaged table may, so that its fault is seen."""
    from shardsmith.formats.huggingface.tables import columns_of

    try:
        return not is_file(path) or bool(columns_of(path).images)
    except DataError:
        return True


def _declared(path: Path, params: ReadParams) -> list[ClassEntry]:
    """The classes that a table's features name, also those that it lacks."""
    from shardsmith.formats.huggingface.tables import columns_of

    try:
        columns = columns_of(path) if is_file(path) else None
        key = columns and columns.label_column(params.label_key, is_needed=False)
    except DataError:  # the scan reports it
        return []
    names = columns.class_names(key) if columns and key else []
    return [ClassEntry(label, label, name) for label, name in enumerate(names)]


def _labelled_splits(
    root: Path, config: Config, words: dict[str, str], params: ReadParams
) -> tuple[dict[str, str], str]:
    """``words`` less the splits that hide their labels, and the label's column.

    Refuses files whose columns or classes differ, as their labels would be mixed up.
    """
    from shardsmith.formats.huggingface.store import is_unlabelled
    from shardsmith.formats.huggingface.tables import columns_of, values_of

    first = config.files[words["train"]][0]
    columns = columns_of(root / first)
    with located(root / first):
        columns.image_column(params.image_key)
        key = columns.label_column(params.label_key, is_needed=True)
    assert key is not None
    kept = {}
    for split, word in words.items():
        own = {name: columns_of(root / name) for name in config.files[word]}
        labels = (n for name in own if key in own[name].names for n in values_of(root / name, key))
        if split != "train" and all(map(is_unlabelled, labels)):
            log.warning("%s: its %s split has no labels, so it is left out.", root, word)
            continue
        kept[split] = word
        for name, other in own.items():
            if set(other.names) != set(columns.names) or other.is_text(key) != columns.is_text(key):
                difference = f"the columns {other}, but {first} has {columns}"
            elif other.class_names(key) != columns.class_names(key):
                difference = f"other class names in {key} than {first}"
            else:
                continue
            raise DataError(f"{root / name}: has {difference}. Keep the files of one dataset.")
    return kept, key


def _with_splits_of_column(source: ShardSource, label_key: str, params: ReadParams) -> ShardSource:
    """Move the training files' rows that a column marks for validation or testing."""
    from shardsmith.formats.huggingface.store import ScalarColumns, TableStore

    def place(row: int) -> str:
        return str(source.path / source.name(row))

    titles = params.split_titles(
        [t for t in source.columns if t != label_key and (may_give_split(t) or may_be_flag(t))]
    )
    marked = read_splits({t: Cells(source.column_of(t, "train"), place) for t in titles})
    if marked is not None and 0 in marked and _TEST not in marked:
        source = _without_unlabelled_tests(source, titles)
    if marked is None or not marked.any() or marked.all():  # all: a test file, named by itself
        return source
    others = [np.full(len(source.rows(split)), SPLITS.index(split)) for split in source.splits]
    splits = np.concatenate([marked, *others[1:]])
    rows = np.argsort(splits, kind="stable")
    counts = zip(SPLITS, np.bincount(splits).tolist(), strict=False)
    assert isinstance(source.store, TableStore)
    store = source.store.reordered(rows)
    return dataclasses.replace(
        source,
        store=store,
        labels=source.labels[rows],
        splits=consecutive({split: count for split, count in counts if count}),
        columns=ScalarColumns(store),
    )


def _without_unlabelled_tests(source: ShardSource, titles: Sequence[str]) -> ShardSource:
    """Where no test row has a label, they are no bad items, but a split that is left out."""
    from shardsmith.formats.huggingface.store import NO_LABEL, ScalarColumns, TableStore

    assert isinstance(source.store, TableStore)
    training = {each.name: n for n, each in enumerate(source.shards) if each.split == "train"}
    faults = [f for f in source.faults if f.file in training and f.message.startswith(NO_LABEL)]
    rows = dataclasses.replace(
        source.store,
        table=np.array([training[str(each.file)] for each in faults]),
        position=np.array([int(str(each.position).split()[-1]) for each in faults]),
    )

    def place(row: int) -> str:
        return str(source.path / faults[row].place(""))

    marked = (
        read_splits({t: Cells(ScalarColumns(rows)[t], place) for t in titles}) if faults else None
    )
    if marked is None or _TEST not in marked:
        return source
    log.warning("%s: its test rows have no labels, so they are not read.", source.path)
    tests = {faults[row] for row in np.flatnonzero(marked == _TEST).tolist()}
    kept = [n for n, each in enumerate(source.faults) if each not in tests]
    return dataclasses.replace(
        source, faults=[source.faults[n] for n in kept], rejected=[source.rejected[n] for n in kept]
    )


def _with_names_of_card(
    source: ShardSource, first: Path, config: Config, key: str, pool: Pool
) -> ShardSource:
    """Class names may stand only in the card, which is then one of the source's files."""
    from shardsmith.formats.huggingface.store import TableStore

    card, described = source.path / layout.CARD, config
    if not config.info and (above := layout.info_above(first)):
        card, described = above
    if not (names := described.class_names(key)):
        return source
    assert isinstance(source.store, TableStore)
    read = hash_containers(source.path, [os.path.relpath(card, source.path)], pool)
    store = dataclasses.replace(source.store, tables=(*source.store.tables, *read))
    classes = {label: ClassName(label, name) for label, name in names.items()}
    return dataclasses.replace(source, store=store, classes=classes)


def _loading_script(folder: Path) -> str | None:
    scripts = (name for name in contents(folder).files if name.endswith(".py"))
    return next((n for n in scripts if b"BasedBuilder" in read_bytes(folder / n, 0, 2**20)), None)
