"""Say what a source or a dataset holds."""

import collections
import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.counts import partition_names
from shardsmith.checks.dataset import Dataset
from shardsmith.checks.discover import find_datasets
from shardsmith.checks.extract import sampled, save_images
from shardsmith.checks.images import Album, Preview, album_of, album_of_source
from shardsmith.checks.ledger import Ledger
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.recount import Recount, counts_of, recount
from shardsmith.checks.scans.result import Request, Scan
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import log
from shardsmith.core.runtime import Runtime
from shardsmith.formats.detect import AnySourceParams, detect, open_any
from shardsmith.formats.pairs import celebamask
from shardsmith.formats.pairs.source import open_pairs
from shardsmith.images.decode import dimensions
from shardsmith.sidecars.manifest import LabelCounts
from shardsmith.storage.walk import require_exists

__all__ = ["Description", "inspect"]

_MEASURED = 256


@dataclass(frozen=True, kw_only=True)
class Description:
    """``labels`` counts the records of each label as written, over all splits and clients.

    ``picture_sizes`` counts "WIDTHxHEIGHT" among some evenly spaced records.
    """

    path: Path
    format: str
    pipeline: str | None = None
    layout: Mapping[str, Any]
    records: Mapping[str, int]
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
    """The fields that are known without looking at an image, and how to get at images."""

    fields: dict[str, Any]
    album: Callable[[str], Album] | None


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
        albums = _albums(subject)
        measured = sampled(albums, _MEASURED, _size)
        sizes = collections.Counter(each.value for each in measured if each.value)
        described.append({**subject.fields, "picture_sizes": dict(sizes.most_common())})
        chosen.append(sampled(albums, count, lambda image: image))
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


def _albums(subject: _Subject) -> dict[str, Album]:
    albums = {}
    for split, count in subject.fields["records"].items():
        if subject.album and count:
            try:
                albums[split] = subject.album(split)
            except DataError as fault:
                log.warning("no image of %s can be shown. %s", split, fault)
    return albums


def _subjects(path: Path, how: ReadingParams, pool: Pool) -> list[_Subject]:
    if path.is_dir() and celebamask.find_root(path):
        return [_of_source("pairs", open_pairs(path, None))]
    if (path / "images").is_dir() and (path / "masks").is_dir():
        return [_of_source("pairs", open_pairs(path / "images", path / "masks"), path)]
    try:
        datasets = find_datasets(path)
    except DataError:  # CIFAR, idx files or a CSV, which have nothing to validate
        keys = {"image_key": how.image_key, "label_key": how.label_key}
        source = open_any(AnySourceParams.parse({"source": path, **keys}), pool)
        return [_of_source(detect(path)[0], source)]
    return [_of_dataset(dataset, how, pool) for dataset in datasets]


def _of_source(kind: str, source: Source, path: Path | None = None) -> _Subject:
    splits = [] if kind == "pairs" else source.splits
    fields = {
        "path": path or source.path,
        "format": kind,
        "layout": {},
        "records": {split: len(rows) for split, rows in source.splits.items()},
        "bytes": int(source.store.sizes.sum()),
        **_label_fields([counts_of((each, None), source.labels_of(each)) for each in splits]),
        "class_names": {label: each.name for label, each in source.classes.items() if each.name},
    }
    return _Subject(fields, lambda split: album_of_source(source, split))


def _of_dataset(dataset: Dataset, how: ReadingParams, pool: Pool) -> _Subject:
    """A manifest is taken at its word, and folders at their listing. All else is read."""
    manifest = dataset.manifest
    if manifest or dataset.format == "folder" or dataset.is_refused:
        scans = [Scan(count=shard.records or 0) for shard in dataset.shards]
        found = Recount(dataset, scans, Ledger(), {}, set())
        found.ledger.extend(dataset.findings)
        for shard, scan in found:
            scan.labels = np.array(shard.labels) if shard.members else None
    else:
        found = recount(dataset, Request(root=dataset.root, **vars(how)), pool)
    if manifest:
        found.label_counts = list(manifest.label_counts)
    names = {each.label: each.name for each in found.classes if each.name}
    if errors := [each for each in found.ledger.findings() if each.severity == "error"]:
        raise DataError(f"{dataset.path}: {errors[0]} `shardsmith validate` lists every fault.")
    owners = found.sizes or {(c.split, c.client): sum(c.counts) for c in found.label_counts}
    fields = {
        "path": dataset.path,
        "format": dataset.format,
        "pipeline": manifest.pipeline if manifest else None,
        "layout": _layout(found),
        "records": found.records,
        "clients": len({client for _, client in owners} - {None}),
        "skew": found.skew,
        "bytes": _bytes(found),
        **_label_fields(found.label_counts),
        "class_names": names,
    }
    fields["classes"] = len(found.classes) or fields["classes"]
    return _Subject(fields, (lambda s: album_of(dataset, s, None, how)) if dataset.shards else None)


def _layout(found: Recount) -> dict[str, Any]:
    manifest = found.dataset.manifest
    layout = dict(manifest.encoding if manifest else found.scans[0].encoding if found.scans else {})
    if found.dataset.format not in ("folder", "indices"):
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
