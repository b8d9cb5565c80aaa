"""Say what a source or a dataset holds."""

import collections
import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.counts import partition_names
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.previews import (
    Fetch,
    Preview,
    fetch_from_shards,
    fetch_rows,
    sampled,
    save_images,
)
from shardsmith.checks.recount import Recount, counts_of, listing_log, recount
from shardsmith.checks.scanning import Reading, ShardResult
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted, log
from shardsmith.core.runtime import Runtime
from shardsmith.formats.base import Format, ShardSet
from shardsmith.formats.dataset import scan_options
from shardsmith.formats.detect import detect
from shardsmith.formats.discover import find_datasets
from shardsmith.formats.scan import Shard
from shardsmith.images.decode import dimensions
from shardsmith.sidecars.manifest import LabelCounts, count_client_tests
from shardsmith.storage.walk import require_exists

__all__ = ["Description", "inspect"]

_MEASURED = 256


@dataclass(frozen=True, kw_only=True)
class Description:
    """What `inspect` finds. ``labels`` counts each label as written, over all splits and clients.

    ``picture_sizes`` counts "WIDTHxHEIGHT" among some evenly spaced records.
    """

    path: Path
    format: str
    pipeline: str | None = None
    layout: Mapping[str, Any]
    records: Mapping[str, int]
    client_tests: int = 0  # of the test records, those that are on clients
    clients: int = 0
    skew: float | None = None
    classes: int
    labels: Mapping[int, int]
    class_names: Mapping[int, str]
    picture_sizes: Mapping[str, int]
    bytes: int
    extracted: Sequence[Path] = ()


@dataclass(frozen=True)
class _Subject:
    """The fields that are known without looking at an image, and each split's size and images."""

    fields: dict[str, Any]
    splits: dict[str, tuple[int, Fetch]]


def inspect(
    path: str | os.PathLike[str],
    *,
    extract: tuple[int, str | os.PathLike[str]] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[Description]:
    """Describe each dataset at or below ``path``. ``options`` are the fields of `ReadingParams`.

    ``extract`` is a count and a folder, to which so many images of each dataset are saved.
    """
    how, top = ReadingParams.parse(options), coerce("path", path, Path)
    count, folder = (0, None) if extract is None else _checked(*extract, top)
    with Pool(Runtime.parse({"workers": workers, "scheduler": scheduler, "quiet": quiet})) as pool:
        require_exists(top)
        pool.require_visible([top.absolute()])
        subjects = _subjects(top, how, pool)
    described, chosen = [], []
    for subject in subjects:
        splits = _readable(subject.splits)
        measured = sampled(splits, _MEASURED, _size)
        sizes = collections.Counter(each.value for each in measured if each.value)
        described.append({**subject.fields, "picture_sizes": dict(sizes.most_common())})
        chosen.append(sampled(splits, count, lambda image: image))
    saved: list[list[Path]] = [[] for _ in subjects]
    if folder is not None:
        if not any(chosen):
            raise DataError(f"{top}: holds no images to extract.")
        saved = save_images(chosen, folder)
    return [Description(**d, extracted=s) for d, s in zip(described, saved, strict=True)]


def _checked(count: Any, folder: Any, top: Path) -> tuple[int, Path]:
    number, path = coerce("extract", count, int), coerce("extract", folder, Path)
    if number < 1:
        raise UsageError(f"extract is {number}, but must be at least 1.")
    if path.resolve().is_relative_to(top.resolve()):
        raise UsageError(f"{path}: is inside {top}, which is only read. Name a folder outside it.")
    return number, path


def _size(image: Preview) -> str | None:
    with contextlib.suppress(DataError):
        stored = image.stored
        width, height = dimensions(stored) if isinstance(stored, bytes) else stored.shape[1::-1]
        return f"{width}x{height}"
    return None


def _readable(splits: dict[str, tuple[int, Fetch]]) -> dict[str, tuple[int, Fetch]]:
    """The splits, changed so that a fault in fetching is a warning, once for each split."""
    failed: set[str] = set()

    def fetch(split: str, indices: Sequence[int]) -> list[Preview | None]:
        try:
            if split not in failed:
                return splits[split][1](indices)
        except DataError as fault:
            log.warning("no image of %s can be shown. %s", split, fault)
            failed.add(split)
        return [None] * len(indices)

    return {split: (size, functools.partial(fetch, split)) for split, (size, _) in splits.items()}


def _subjects(path: Path, how: ReadingParams, pool: Pool) -> list[_Subject]:
    try:
        datasets = find_datasets(path, how)
    except DataError:  # a source without shards, such as CIFAR or a CSV
        kind, found = detect(path)
        return [_of_source(kind, found, kind.open(found, how, pool))]
    return [_of_dataset(dataset, how, pool) for dataset in datasets]


def _of_source(kind: Format, path: Path, source: Source) -> _Subject:
    if source.rejected:
        first, count = source.rejected[0], counted(len(source.rejected), "bad item")
        log.warning("%s: has %s, not counted here. %s: %s", path, count, first.item, first.reason)
    labelled = source.splits if kind.content == "classification" else {}
    fields = {
        "path": path,
        "format": kind.name,
        "layout": {},
        "records": {split: len(rows) for split, rows in source.splits.items()},
        "bytes": int(source.store.sizes.sum()),
        **_label_fields([counts_of((each, None), source.labels_of(each)) for each in labelled]),
        "class_names": {label: each.name for label, each in source.classes.items() if each.name},
    }

    def fetch(rows: range, indices: Sequence[int]) -> list[Preview | None]:
        return fetch_rows(kind, source, [rows[index] for index in indices])

    splits: dict[str, tuple[int, Fetch]] = {
        split: (len(rows), functools.partial(fetch, rows)) for split, rows in source.splits.items()
    }
    return _Subject(fields, splits)


def _of_dataset(dataset: ShardSet, how: ReadingParams, pool: Pool) -> _Subject:
    """A manifest is taken at its word, and folders at their listing. All else is read."""
    manifest = dataset.manifest
    if manifest or all(shard.members for shard in dataset.shards):
        results = [
            ShardResult(
                count=each.records or 0, labels=np.array(each.labels) if each.labels else None
            )
            for each in dataset.shards
        ]
        found = Recount(dataset, results, listing_log(dataset), {}, set())
    else:
        options = dataclasses.replace(scan_options(dataset, how), validates=True)
        reading = Reading(root=dataset.root, format=dataset.format, options=options)
        found = recount(dataset, reading, pool)
    if manifest:
        found.label_counts = list(manifest.label_counts)
    names = {each.label: each.name for each in found.classes if each.name}
    if errors := [each for each in found.log.findings() if each.severity == "error"]:
        if dataset.is_refused and errors[0].file == ".":  # as a build would say it
            text = errors[0].message
            is_placed = text.startswith(str(dataset.path))
            raise DataError(text if is_placed else f"{dataset.path}: {text}")
        raise DataError(f"{dataset.path}: {errors[0]} `shardsmith validate` lists every fault.")
    owners = found.sizes or {(c.split, c.client): sum(c.counts) for c in found.label_counts}
    fields = {
        "path": dataset.path,
        "format": dataset.format.name,
        "pipeline": manifest.pipeline if manifest else None,
        "layout": _layout(found),
        "records": found.records,
        "client_tests": count_client_tests(found.label_counts),
        "clients": len({client for _, client in owners} - {None}),
        "skew": found.skew,
        "bytes": _bytes(found),
        **_label_fields(found.label_counts),
        "class_names": names,
    }
    fields["classes"] = len(found.classes) or fields["classes"]
    return _Subject(fields, _splits(found, how))


def _splits(found: Recount, how: ReadingParams) -> dict[str, tuple[int, Fetch]]:
    shards: dict[str, list[Shard]] = {}
    for shard, result in found:
        is_counted = shard.records is not None
        counted = shard if is_counted else dataclasses.replace(shard, records=result.count)
        shards.setdefault(shard.split, []).append(counted)
    sizes = found.records
    return {
        split: (sizes[split], functools.partial(fetch_from_shards, found.dataset, own, how))
        for split, own in shards.items()
    }


def _layout(found: Recount) -> dict[str, Any]:
    manifest = found.dataset.manifest
    layout = dict(
        manifest.encoding if manifest else found.results[0].encoding if found.results else {}
    )
    if not all(shard.members for shard in found.dataset.shards):
        layout["shards"] = len(found.dataset.shards)
    if found.partition and found.partition.clients:
        layout["partition"] = found.partition.scheme
    if manifest and manifest.pipeline == "sweep":
        layout["partitions"] = len(partition_names(found))
    return {key: value for key, value in layout.items() if value is not None}


def _bytes(found: Recount) -> int:
    if manifest := found.dataset.manifest:
        return sum(file.bytes for file in manifest.files)
    names = (name for shard in found.dataset.shards for name in shard.names)
    return sum((found.dataset.root / name).stat().st_size for name in names)


def _label_fields(counts: Sequence[LabelCounts]) -> dict[str, Any]:
    totals: collections.Counter[int] = collections.Counter()
    for each in counts:
        totals.update(dict(zip(each.labels, each.counts, strict=True)))
    return {"labels": dict(sorted(totals.items())), "classes": len(totals)}
