"""List the exact and near duplicates of any source or dataset."""

import csv
import dataclasses
import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.checks.copies import Samples
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.raw import datasets_at, read_dataset, require_not_refused
from shardsmith.checks.scanning import Reading
from shardsmith.core.coerce import StrPath, coerce
from shardsmith.core.errors import DataError, bullets, inline, located
from shardsmith.core.parallel import Pool
from shardsmith.core.params import between, option
from shardsmith.core.progress import log
from shardsmith.core.runtime import Runtime
from shardsmith.core.saving import save_file
from shardsmith.engine.target import require_own_file
from shardsmith.formats.base import ShardSet
from shardsmith.formats.dataset import scan_options
from shardsmith.images.search import MIN_SIMILARITY
from shardsmith.policy.duplicates import IDENTICAL, Duplicates, Pairs, originals
from shardsmith.storage.text import as_text_cell
from shardsmith.storage.walk import require_exists

__all__ = ["Duplicate", "duplicates"]

_PARTNERS = 8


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
    file = None if out is None else coerce("out", out, Path)
    if file:  # before what may take an hour
        require_own_file(file, "list of duplicates", b"second_split")
    with Pool(Runtime.parse({"workers": workers, "scheduler": scheduler, "quiet": quiet})) as pool:
        require_exists(top)
        pool.require_visible([top.absolute()])
        found, samples = _compared(_dataset_at(top, params), params, pool)
    sample, splits, listed = functools.cache(samples.sample), samples.splits, []
    for *rows, similarity in found.pairs(splits, _PARTNERS).in_order_of(splits).rows():
        one, other = map(sample, rows)
        cells = (one.name, other.name, one.split, other.split, one.label, other.label)
        listed.append(Duplicate(*cells, similarity / IDENTICAL))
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


def _dataset_at(path: Path, params: ListingParams) -> ShardSet:
    """The only one, or else the source in whose folder the others lie."""
    first, *others = datasets_at(path, params)
    is_around = first.is_source and all(each.path.is_relative_to(first.path) for each in others)
    if others and not is_around:
        names = inline([str(each.path) for each in (first, *others)], 4)
        raise DataError(f"{path}: holds {len(others) + 1:,} datasets: {names}. Name one of them.")
    return first


def _compared(dataset: ShardSet, params: ListingParams, pool: Pool) -> tuple[Duplicates, Samples]:
    options = scan_options(dataset, params)
    reading = Reading(root=dataset.root, format=dataset.format, options=options, hashes_images=True)
    found = read_dataset(dataset, reading, params, pool)
    require_not_refused(found)
    errors = [str(each) for each in found.log.findings() if each.severity == "error"]
    samples = Samples(found)
    if not len(samples.keys):
        fix = bullets(errors) if errors else " Name the source that it was made of."
        raise DataError(f"{dataset.path}: holds no images that can be read.{fix}")
    if errors:
        log.warning("%s: not all of it can be compared.%s", dataset.path, bullets(errors))
    near = Pairs.none()
    if params.thousandths < IDENTICAL:  # else no image need be decoded
        with located(dataset.path):
            near = samples.near(options, pool, min_similarity=params.thousandths)
    return Duplicates(originals(samples.keys), near), samples
