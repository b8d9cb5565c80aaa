"""A source of images with masks, opened and decoded by the code of `segmentation`."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from shardsmith.checks.params import ReadingParams
from shardsmith.checks.recount import Recount
from shardsmith.core.arrays import boundaries
from shardsmith.core.index import Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.params import options_of
from shardsmith.formats.pairs.source import PairParams, PairSource
from shardsmith.pipelines import segmentation
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.storage.content import map_rows
from shardsmith.transforms.base import Tally
from shardsmith.transforms.segmentation import PairToFeatures, check_masks, mask_values
from shardsmith.transforms.surveys import labels_in_masks


def open_pairs(path: Path, params: ReadingParams, pool: Pool) -> Source:
    return segmentation.open_source(_as_build(path, params), pool)


def mask_classes(source: PairSource, params: ReadingParams, pool: Pool) -> list[ClassEntry]:
    """The classes that a build would list. It reads every mask, and caches what they hold."""
    transform = _transform(source, params, pool)
    held = labels_in_masks(source, np.arange(len(source)), transform, pool)
    return segmentation.mask_classes(source, transform, sorted(set().union(*held)))


def check_pairs(found: Recount, source: PairSource, params: ReadingParams, pool: Pool) -> None:
    """Log what a build would reject or refuse, and give ``found`` its mask values and classes."""
    bounds = boundaries([result.count for result in found.results])
    remarks: dict[str, Tally] = {}
    with found.log.catching("decode", ".", source.path):
        transform = _transform(source, params, pool)
        work, rows = functools.partial(_convert, transform), np.arange(len(source))
        for some, outcomes in map_rows(work, source.store, rows, pool, "decoding"):
            for row, outcome in zip(some.tolist(), outcomes, strict=True):
                if isinstance(outcome, Rejection):
                    found.log.error("decode", source.name(row), outcome.reason)
                    continue
                own = dict.fromkeys(outcome, Tally(1, source.name(row)))
                result = found.results[int(np.searchsorted(bounds, row, "right")) - 1]
                result.mask_values.update(mask_values(own))
                for text, tally in own.items():
                    known = remarks.get(text)
                    remarks[text] = Tally(known.count + 1, known.first) if known else tally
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


def _convert(transform: PairToFeatures, pairs: Store) -> list[list[str] | Rejection]:
    """The remarks on each pair, or why it is a bad item. One pair's pixels are held at a time."""

    def outcome(payload: object) -> list[str] | Rejection:
        remarks: list[str] = []
        (value,) = transform([payload], np.zeros(1, np.int64), lambda _, text: remarks.append(text))
        return value if isinstance(value, Rejection) else remarks

    return list(map(outcome, pairs.read()))
