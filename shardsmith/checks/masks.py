"""A source of images with masks, opened and decoded by the code of `segmentation`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from shardsmith.checks.params import ReadingParams
from shardsmith.checks.recount import Recount
from shardsmith.core.errors import DataError
from shardsmith.core.index import Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.params import options_of
from shardsmith.formats.pairs.source import PairParams, PairSource
from shardsmith.formats.pairs.store import Pair
from shardsmith.pipelines import segmentation
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.storage.content import map_rows
from shardsmith.transforms.base import Tally
from shardsmith.transforms.segmentation import PairToFeatures, check_masks, mask_values

# Decodes a pair and remarks on it, or raises `DataError`.
_Look = Callable[[Pair, Callable[[str], None]], object]
# The remarks on a pair, or why it is a bad item.
_Outcome = list[str] | Rejection


def open_pairs(path: Path, params: ReadingParams, pool: Pool) -> Source:
    return segmentation.open_source(_as_build(path, params), pool)


def mask_classes(
    source: PairSource, params: ReadingParams, pool: Pool, may_skip: bool
) -> list[ClassEntry]:
    """The classes that a build would list, from the masks alone. Raises if it would refuse them."""
    transform = _transform(source, params, pool)
    remarks: dict[str, Tally] = {}
    for row, outcome in _outcomes(functools.partial(_of_mask, transform), source, pool):
        if not isinstance(outcome, Rejection):
            _count(remarks, outcome, source.name(row))
        elif not may_skip:
            raise DataError(f"{source.path}: {source.name(row)}: {outcome.reason}")
    check_masks(source.path, transform.reading, remarks)
    return segmentation.mask_classes(source, transform, mask_values(remarks))


def check_pairs(found: Recount, source: PairSource, params: ReadingParams, pool: Pool) -> None:
    """Log what a build would reject or refuse, and give ``found`` its mask values and classes."""
    holders = [result for result in found.results for _ in range(result.count)]
    remarks: dict[str, Tally] = {}
    with found.log.catching("decode", ".", source.path):
        transform = _transform(source, params, pool)
        for row, outcome in _outcomes(transform.convert, source, pool):
            if isinstance(outcome, Rejection):
                found.log.error("decode", source.name(row), outcome.reason)
            else:
                _count(remarks, outcome, source.name(row))
                holders[row].mask_values.update(mask_values({t: remarks[t] for t in outcome}))
        classes = segmentation.mask_classes(source, transform, mask_values(remarks))
        found.dataset = dataclasses.replace(found.dataset, classes=classes)
        check_masks(source.path, transform.reading, remarks)


def _as_build(path: Path, params: ReadingParams) -> segmentation.SegmentationParams:
    """The parameters of a build that reads the source so, and resizes nothing."""
    given = {each.name: getattr(params, each.name) for each in options_of(PairParams)}
    rules = "v1" if params.source_rules == "v1" else "v2"
    given |= {"source": path, "source_rules": rules, "format": "webdataset", "levels": None}
    return segmentation.SegmentationParams.parse(given)


def _transform(source: Source, params: ReadingParams, pool: Pool) -> PairToFeatures:
    transform = segmentation.transform_of(_as_build(source.path, params), source, pool)
    return dataclasses.replace(transform, is_raw=True)  # which encodes nothing


def _outcomes(look: _Look, source: Source, pool: Pool) -> Iterator[tuple[int, _Outcome]]:
    work, rows = functools.partial(_look_at, look), np.arange(len(source))
    for some, outcomes in map_rows(work, source.store, rows, pool, "decoding"):
        yield from zip(some.tolist(), outcomes, strict=True)


def _look_at(look: _Look, pairs: Store) -> list[_Outcome]:
    def outcome(pair: Pair | Rejection) -> _Outcome:
        if isinstance(pair, Rejection):
            return pair
        remarks: list[str] = []
        try:
            look(pair, remarks.append)
        except DataError as error:
            return Rejection(str(error))
        return remarks

    return list(map(outcome, pairs.read()))


def _of_mask(transform: PairToFeatures, pair: Pair, remark: Callable[[str], None]) -> None:
    transform.remark_on_mask(transform.mask_of(pair.masks), remark)


def _count(remarks: dict[str, Tally], texts: list[str], name: str) -> None:
    for text in texts:
        known = remarks.get(text, Tally(0, name))
        remarks[text] = Tally(known.count + 1, known.first)
