"""Say what a source or a dataset holds."""

import collections
import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from shardsmith.checks.counts import partition_names
from shardsmith.checks.masks import mask_classes
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.previews import (
    Fetch,
    Preview,
    fetch_from_shards,
    previews_of,
    sampled,
    save_images,
)
from shardsmith.checks.raw import datasets_at, read_labels
from shardsmith.checks.recount import Recount, listing_log
from shardsmith.checks.scanning import ShardResult
from shardsmith.core.coerce import coerce
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.parallel import Pool
from shardsmith.core.params import option
from shardsmith.core.progress import log
from shardsmith.core.runtime import Runtime
from shardsmith.formats.base import ShardSet
from shardsmith.formats.pairs.source import PairSource
from shardsmith.formats.scan import Shard
from shardsmith.images.decode import dimensions
from shardsmith.sidecars.manifest import LabelCounts, count_client_tests, without_ignore
from shardsmith.storage.walk import require_exists

__all__ = ["Description", "inspect"]

_MEASURED = 256


@dataclass(frozen=True, kw_only=True)
class InspectParams(ReadingParams):
    on_error: Literal["fail", "skip"] = option(
        "fail", "stop at a source's bad items, as a build does, or describe the rest"
    )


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
    ignored: int = 0  # the files of a source that hold no sample which is read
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
    """Describe each dataset at or below ``path``. ``options`` are the fields of `InspectParams`.

    ``extract`` is a count and a folder, to which so many images of each dataset are saved.
    """
    how, top = InspectParams.parse(options), coerce("path", path, Path)
    count, folder = (0, None) if extract is None else _checked(*extract, top)
    with Pool(Runtime.parse({"workers": workers, "scheduler": scheduler, "quiet": quiet})) as pool:
        require_exists(top)
        pool.require_visible([top.absolute()])
        subjects = [_subject(each, how, pool) for each in datasets_at(top, how)]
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


def _read(dataset: ShardSet, how: InspectParams, pool: Pool) -> Recount:
    """A manifest is taken at its word, and a source is indexed. Other shards are read through."""
    if not dataset.manifest:
        return read_labels(dataset, how, pool, how.on_error == "skip")
    results = [ShardResult(count=each.records or 0) for each in dataset.shards]
    found = Recount(dataset, results, listing_log(dataset), {}, set())
    found.label_counts = list(dataset.manifest.label_counts)
    return found


def _subject(listed: ShardSet, how: InspectParams, pool: Pool) -> _Subject:
    found = _read(listed, how, pool)
    dataset, manifest, source = found.dataset, found.dataset.manifest, found.dataset.source
    classes = found.classes
    if isinstance(source, PairSource):
        classes = mask_classes(source, how, pool, how.on_error == "skip")
    owners = found.sizes or {(c.split, c.client): sum(c.counts) for c in found.label_counts}
    fields = {
        "path": dataset.path,
        "format": dataset.format.name,
        "pipeline": manifest.pipeline if manifest else None,
        "layout": _layout(found),
        "records": found.records,
        "client_tests": count_client_tests(found.divided_counts),
        "clients": len({client for _, client in owners} - {None}),
        "skew": found.skew,
        "bytes": _bytes(found),
        **_label_fields(found.label_counts),
        "class_names": {each.label: each.name for each in classes if each.name},
        "ignored": 0 if source is None else source.ignored,
    }
    fields["classes"] = (
        len(without_ignore(classes) if found.has_masks else classes) or fields["classes"]
    )
    return _Subject(fields, _splits(found, how))


def _splits(found: Recount, how: ReadingParams) -> dict[str, tuple[int, Fetch]]:
    if found.dataset.source is not None:
        views = {split: previews_of(found.dataset, split, None) for split in found.records}
        return {split: (len(each), each.fetch) for split, each in views.items()}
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
    shards = found.dataset.shards
    if found.dataset.format.has_shards and not all(shard.members for shard in shards):
        layout["shards"] = len({shard.name for shard in shards})
    if found.partition and found.partition.clients:
        layout["partition"] = found.partition.scheme
    if manifest and manifest.pipeline == "sweep":
        layout["partitions"] = len(partition_names(found))
    return {key: value for key, value in layout.items() if value is not None}


def _bytes(found: Recount) -> int:
    if manifest := found.dataset.manifest:
        return sum(file.bytes for file in manifest.files)
    return sum(size for size, _ in found.files.values())


def _label_fields(counts: Sequence[LabelCounts]) -> dict[str, Any]:
    totals: collections.Counter[int] = collections.Counter()
    for each in counts:
        totals.update(dict(zip(each.labels, each.counts, strict=True)))
    return {"labels": dict(sorted(totals.items())), "classes": len(totals)}
