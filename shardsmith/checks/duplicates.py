"""List the exact and near duplicates of any source or dataset."""

import csv
import dataclasses
import functools
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.copies import Samples
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.previews import image_reader
from shardsmith.checks.recount import recount
from shardsmith.checks.scanning import Reading
from shardsmith.core.arrays import Ints
from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, UsageError, bullets, inline, located
from shardsmith.core.parallel import Pool
from shardsmith.core.params import between, option
from shardsmith.core.progress import log
from shardsmith.core.runtime import Runtime
from shardsmith.core.saving import save_file
from shardsmith.formats.base import ShardSet
from shardsmith.formats.dataset import scan_options
from shardsmith.formats.detect import detect
from shardsmith.formats.discover import find_datasets
from shardsmith.images.search import MIN_SIMILARITY
from shardsmith.pipelines.near_duplicates import find_near
from shardsmith.policy.duplicates import IDENTICAL, Duplicates, content_keys, originals
from shardsmith.sidecars.manifest import MANIFEST, PROVENANCE
from shardsmith.storage.content import content_digests
from shardsmith.storage.text import as_text_cell
from shardsmith.storage.walk import require_exists

__all__ = ["Duplicate", "duplicates"]

_PARTNERS = 8

# From a row to its name, split and label.
_Describe = Callable[[int], tuple[str, str, str]]


@dataclass(frozen=True, kw_only=True)
class ListingParams(ReadingParams):
    min_similarity: float = option(
        MIN_SIMILARITY / IDENTICAL,
        "how alike two images must be; 1 lists identical files only",
        between(0.5, 1),
    )

    @property
    def thousandths(self) -> int:
        return round(self.min_similarity * IDENTICAL)


@dataclass(frozen=True)
class Duplicate:
    """Two samples, named as their source names them. ``similarity`` is 1 for identical files."""

    first: str
    second: str
    first_split: str
    second_split: str
    first_label: str
    second_label: str
    similarity: float


_HEADER = [each.name for each in dataclasses.fields(Duplicate)]


def duplicates(
    path: StrPath,
    out: StrPath | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> list[Duplicate]:
    """The pairs of samples at ``path`` that show the same photograph, the most alike first.

    They are also saved to ``out``, as CSV. ``options`` are the fields of `ListingParams`.
    """
    params, top = ListingParams.parse(options), coerce("path", path, Path)
    file = None if out is None else _checked(coerce("out", out, Path))
    with Pool(Runtime.parse({"workers": workers, "scheduler": scheduler, "quiet": quiet})) as pool:
        require_exists(top)
        pool.require_visible([top.absolute()])
        dataset = _dataset_at(top, params)
        found, splits, describe = (
            _of_dataset(dataset, params, pool) if dataset else _of_source(top, params, pool)
        )
    describe, listed = functools.cache(describe), []
    for one, other, similarity in found.pairs(splits, _PARTNERS).in_order_of(splits).rows():
        names, split_names, labels = zip(describe(one), describe(other), strict=True)
        listed.append(Duplicate(*names, *split_names, *labels, similarity / IDENTICAL))
    if file:
        save_file(file, csv_text(listed))
    return listed


def csv_text(pairs: Sequence[Duplicate]) -> str:
    """A header, and a line for each pair."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_HEADER)
    for pair in pairs:
        *cells, similarity = vars(pair).values()
        writer.writerow([*map(as_text_cell, cells), f"{similarity:.3f}"])
    return text.getvalue()


def _checked(out: Path) -> Path:
    """Refuse a place at which the list would spoil data, before what may take an hour."""
    if out.is_dir():
        raise UsageError(f"{out}: is a folder. Name a file, such as {out / 'duplicates.csv'}.")
    for folder in out.resolve().parents:
        if (folder / MANIFEST).exists() and (folder / PROVENANCE).exists():
            raise UsageError(f"{out}: would be a stray file in {folder}. Name one outside it.")
    if out.is_file():
        with out.open("rb") as file:
            head = file.readline(200)
        if head and b"second_split" not in head:
            raise UsageError(f"{out}: exists, and is no list of duplicates. Name another file.")
    return out


def _dataset_at(path: Path, params: ListingParams) -> ShardSet | None:
    """None for a source without shards, such as CIFAR or a CSV."""
    try:
        datasets = find_datasets(path, params)
    except DataError:
        return None
    if len(datasets) > 1:
        names = inline([str(each.path) for each in datasets], 4)
        raise DataError(f"{path}: holds {len(datasets):,} datasets: {names}. Name one of them.")
    if datasets[0].is_refused:
        fault = datasets[0].faults[0]
        raise DataError(f"{datasets[0].path / (fault.file or '')}: {fault.message}")
    return datasets[0]


def _of_dataset(
    dataset: ShardSet, params: ListingParams, pool: Pool
) -> tuple[Duplicates, Ints, _Describe]:
    options = scan_options(dataset, params)
    reading = Reading(root=dataset.root, format=dataset.format, options=options, hashes_images=True)
    found = recount(dataset, reading, pool)
    errors = [str(each) for each in found.log.findings() if each.severity == "error"]
    samples = Samples(found)
    if not len(samples.keys):
        fix = bullets(errors) if errors else " Name the source that it was made of."
        raise DataError(f"{dataset.path}: holds no images that can be read.{fix}")
    _warn_of_unread(dataset.path, errors)
    with located(dataset.path):
        near = samples.near(options, pool, min_similarity=params.thousandths)

    def describe(row: int) -> tuple[str, str, str]:
        sample = samples.sample(row)
        return sample.name, sample.split, sample.label

    return Duplicates(originals(samples.keys), near), samples.splits, describe


def _of_source(path: Path, params: ListingParams, pool: Pool) -> tuple[Duplicates, Ints, _Describe]:
    kind, path = detect(path)
    source = kind.open(path, params, pool)
    _warn_of_unread(path, [f"{each.item}: {each.reason}" for each in source.rejected])
    keys = content_keys(content_digests(source, np.arange(len(source)), pool))
    near = find_near(source, keys, image_reader(kind, source), pool, params.thousandths)
    names = list(source.splits)
    splits = np.repeat(np.arange(len(names)), [len(rows) for rows in source.splits.values()])

    def describe(row: int) -> tuple[str, str, str]:
        known = source.class_name(int(source.labels[row]))
        label = known.source if isinstance(known.source, str) else known.name or known.source
        has_classes = kind.content == "classification"
        return source.name(row), names[splits[row]], str(label) if has_classes else ""

    return Duplicates(originals(keys), near), splits, describe


def _warn_of_unread(path: Path, faults: list[str]) -> None:
    if faults:
        log.warning("%s: not all of it can be compared.%s", path, bullets(faults))
