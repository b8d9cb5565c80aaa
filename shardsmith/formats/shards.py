"""Run a format's scan over shards, and keep the result in the private cache."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, file_digest
from shardsmith.core.index import ClassName, RawPixels
from shardsmith.core.parallel import Pool
from shardsmith.formats.scan import Batch, Fault, ScanOptions, Shard, ShardFile
from shardsmith.storage import cache
from shardsmith.storage.cache import Entry
from shardsmith.storage.containers import Container

Scanner = Callable[[ShardFile, ScanOptions], Iterable[Batch | Fault]]

_ARRAYS = ("position", "offset", "size", "label")
_COLUMN = "column "


@dataclass(frozen=True)
class ShardIndex:
    """A shard, the files that were read for it (itself first), and all its records."""

    shard: Shard
    files: tuple[Container, ...]
    records: Batch
    faults: Sequence[Fault] = ()


def scan_shard(
    scan: Scanner, file: ShardFile, options: ScanOptions, report: Callable[[Fault], None]
) -> Batch:
    """Scan a shard into one batch. ``report`` gets each fault, also one that ends the scan."""
    batches = []
    for each in _guarded(scan, file, options):
        if isinstance(each, Batch):
            batches.append(each)
        else:
            report(each)
    return joined(batches)


def _guarded(scan: Scanner, file: ShardFile, options: ScanOptions) -> Iterator[Batch | Fault]:
    try:
        yield from scan(file, options)
    except (DataError, OSError) as error:
        yield Fault.of(error, file.path)


def joined(batches: Sequence[Batch]) -> Batch:
    """Batches end to end. Labels and columns are kept only if all have them."""
    batches = [each for each in batches if len(each)] or batches[:1]
    if not batches:
        none = np.zeros(0, np.uint8)
        return Batch(position=none, offset=none, size=none, label=none)
    if len(batches) == 1:
        return batches[0]
    labels = [each.label for each in batches if each.label is not None]
    return dataclasses.replace(
        batches[0],
        position=np.concatenate([each.position for each in batches]),
        offset=np.concatenate([each.offset for each in batches]),
        size=np.concatenate([each.size for each in batches]),
        label=np.concatenate(labels) if len(labels) == len(batches) else None,
        columns={
            name: np.concatenate([each.columns[name] for each in batches])
            for name in batches[0].columns
            if all(name in each.columns for each in batches)
        },
        classes={label: name for each in batches[::-1] for label, name in each.classes.items()},
    )


def index_shards(
    scan: Scanner,
    root: Path,
    inputs: Sequence[tuple[Shard, Sequence[str]]],
    options: ScanOptions,
    pool: Pool,
    hashes: bool,
) -> list[ShardIndex]:
    """Scan shards in parallel, or find them in the cache. Raises for one that cannot be used.

    ``inputs`` has each shard with the files that its scan reads. ``hashes`` adds their digests.
    A class is named only in the first shard that has it.
    """
    tasks = [
        (shard, tuple(Container.at(root / name, name) for name in names)) for shard, names in inputs
    ]
    keys = [_cache_key(scan, options, hashes, files) for _, files in tasks]
    entries = {n: entry for n, key in enumerate(keys) if key and (entry := cache.load(*key))}
    missing = [n for n in range(len(tasks)) if n not in entries]
    sizes = [sum(file.size for file in tasks[n][1]) for n in missing]
    work = functools.partial(_index, scan, root.absolute(), options, hashes)
    with contextlib.closing(pool.map(work, [tasks[n] for n in missing], sizes, "indexing")) as made:
        for n, entry in zip(missing, made, strict=True):
            entries[n] = entry
            if key := keys[n]:
                cache.store(*key, entry)
    named: set[int] = set()
    return [_from_entry(*task, entries.pop(n), named) for n, task in enumerate(tasks)]


def _cache_key(
    scan: Scanner, options: ScanOptions, hashes: bool, files: Sequence[Container]
) -> tuple[str, str] | None:
    """A name and a version. None for files that could change unseen."""
    if not files or not all(file.is_settled for file in files):
        return None
    name = files[0].cache_name(f"{scan.__qualname__} {options} {hashes}")
    signatures = [file.signature for file in files]
    return name, f"{files[0].name} {signatures} {code_digest()}"


def _index(
    scan: Scanner,
    root: Path,
    options: ScanOptions,
    hashes: bool,
    task: tuple[Shard, tuple[Container, ...]],
) -> Entry:
    shard, files = task
    faults: list[Fault] = []

    def report(fault: Fault) -> None:
        if fault.effect == "shard":
            raise DataError(f"{root / fault.place(shard.name)}: {fault.message}")
        if fault.effect == "record":
            faults.append(fault)

    try:
        with ShardFile(root, shard) as file:
            records = scan_shard(scan, file, options, report)
            digests = [""] * len(files)
            if hashes and files:
                digests = [file.digest(), *(file_digest(each.path) for each in files[1:])]
    finally:
        for each in files:
            each.require_unchanged()
    return _to_entry(records, faults, digests)


def _to_entry(records: Batch, faults: Sequence[Fault], digests: list[str]) -> Entry:
    arrays = {name: column for name in _ARRAYS if (column := getattr(records, name)) is not None}
    arrays |= {_COLUMN + name: column for name, column in records.columns.items()}
    # As bytes, since a thousand shards may each name a thousand classes.
    classes = [(n, each.source, each.name, each.synset) for n, each in records.classes.items()]
    arrays["classes"] = np.frombuffer(json.dumps(classes).encode(), np.uint8)
    arrays["named"] = np.fromiter(records.classes, np.int64)
    facts = {
        "pixels": records.pixels and dataclasses.astuple(records.pixels),
        "encoding": dict(records.encoding),
        "faults": [vars(fault) for fault in faults],
        "digests": digests,
    }
    return Entry(arrays, facts)


def _from_entry(
    shard: Shard, files: tuple[Container, ...], entry: Entry, named: set[int]
) -> ShardIndex:
    """A shard's index from its cache entry. ``named``, the labels named so far, gains its own."""
    arrays, facts, classes = entry.arrays, entry.facts, {}
    if new := set(arrays["named"].tolist()) - named:
        listed = json.loads(arrays["classes"].tobytes())
        classes = {label: ClassName(*names) for label, *names in listed if label in new}
        named |= new
    records = Batch(
        position=arrays["position"],
        offset=arrays["offset"],
        size=arrays["size"],
        label=arrays.get("label"),
        columns={k.removeprefix(_COLUMN): v for k, v in arrays.items() if k.startswith(_COLUMN)},
        classes=classes,
        pixels=facts["pixels"] and RawPixels(*facts["pixels"]),
        encoding=facts["encoding"],
    )
    pairs = zip(files, facts["digests"], strict=True)
    hashed = tuple(dataclasses.replace(file, xxh3_128=digest) for file, digest in pairs)
    return ShardIndex(shard, hashed, records, [Fault(**each) for each in facts["faults"]])
