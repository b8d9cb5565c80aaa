"""Duplicates side by side: the pairs that a validation kept, with a thumbnail of each sample."""

import contextlib
import itertools
from dataclasses import dataclass

from shardsmith.checks.findings import DatasetResult, PairedSample, SamplePair
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.previews import preview_of
from shardsmith.core.errors import ShardsmithError
from shardsmith.core.progress import counted
from shardsmith.formats.base import ShardSet
from shardsmith.report.gallery import image_uri

_SIDE = 128
# For each check, which is also the field that counts them: the heading, and what is counted.
_KINDS = {
    "duplicates": ("Identical images across splits", "pair"),
    "label_conflicts": ("Identical images with different labels", "group"),
    "near_duplicates": ("Near duplicates across splits", "pair"),
}


@dataclass(frozen=True)
class PairGroup:
    """The pairs of one kind, each with its two thumbnails. One that is missing is empty."""

    title: str
    total: str
    is_whole: bool
    pairs: list[tuple[SamplePair, list[str]]]


def pair_groups(
    result: DatasetResult, dataset: ShardSet | None, how: ReadingParams | None, room: int
) -> list[PairGroup]:
    """The kinds share ``room`` bytes of thumbnails. Without ``how`` there are names alone."""
    kinds = {c: list(own) for c, own in itertools.groupby(result.pairs, lambda pair: pair.check)}
    groups = []
    for check, pairs in kinds.items():
        shown: list[tuple[SamplePair, list[str]]] = []
        left = room // len(kinds)
        for pair in pairs:
            images = [_thumbnail(dataset, each, how) for each in (pair.first, pair.second)]
            left -= sum(map(len, images)) + 1000  # and the markup
            if left < 0 and shown:
                break
            shown.append((pair, images))
        (title, noun), total = _KINDS[check], getattr(result, check)
        groups.append(PairGroup(title, counted(total, noun), total <= len(shown), shown))
    return groups


def _thumbnail(dataset: ShardSet | None, sample: PairedSample, how: ReadingParams | None) -> str:
    if dataset is None or how is None:
        return ""
    with contextlib.suppress(ShardsmithError, OSError, IndexError):
        if preview := preview_of(dataset, sample, how):
            return image_uri(preview.image, _SIDE)
    return ""
