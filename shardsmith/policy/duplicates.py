"""From identical and near images to pairs of samples, their counts, and the samples to drop."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints, Mask, boundaries, components, ranges
from shardsmith.core.index import DIGEST, Digests, SampleIndex
from shardsmith.core.params import Params, option
from shardsmith.policy.filters import Dropped

IDENTICAL = 1000


@dataclass(frozen=True, kw_only=True)
class DuplicateParams(Params):
    """What a build does about duplicates."""

    duplicates: Literal["keep", "drop"] = option(
        "keep",
        "drop: train on one copy of an image, and on none if another split or label has it too",
        released="keep",
    )
    near_duplicates: bool = option(
        False, "treat near duplicates as copies, in dropping and in holdouts", released=False
    )


class Pairs(NamedTuple):
    """Rows, and how alike their images are in thousandths. Only equal bytes are `IDENTICAL`."""

    first: Ints
    second: Ints
    similarity: Ints

    @classmethod
    def none(cls) -> "Pairs":
        return cls(*np.zeros((3, 0), np.int64))

    def take(self, which: Ints | Mask | slice) -> "Pairs":
        return Pairs(self.first[which], self.second[which], self.similarity[which])

    def in_order_of(self, splits: Ints) -> "Pairs":
        """The same pairs, each with the row of the lower split first."""
        turns = splits[self.first] > splits[self.second]
        first = np.where(turns, self.second, self.first)
        return Pairs(first, self.first + self.second - first, self.similarity)

    def rows(self) -> Iterator[tuple[int, int, int]]:
        return zip(*(each.tolist() for each in self), strict=True)


def content_keys(digests: Digests) -> Ints:
    """The low 64 bits of each digest, which for any but a tiny file is its XXH3-64."""
    return np.ascontiguousarray(digests, DIGEST).view(">u8")[1::2].astype(np.uint64)


def originals(keys: Ints) -> Ints:
    """For each row, the first with the same key. A key of 0 is an unread image, and no copy."""
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == 0, np.arange(len(keys)), firsts[places])


def label_conflicts(groups: Ints, labels: Ints) -> Pairs:
    """For each group whose labels disagree, its first row and its first with another label.

    ``groups`` has the first row of each row's group. A negative label is no label.
    """
    rows = np.flatnonzero((labels != labels[groups]) & (labels >= 0) & (labels[groups] >= 0))
    firsts, places = np.unique(groups[rows], return_index=True)
    return Pairs(firsts, rows[places], np.full(len(firsts), IDENTICAL))


@dataclass(frozen=True, eq=False)
class Duplicates:
    """``originals`` has the first row with each row's bytes, and ``near`` pairs those firsts."""

    originals: Ints
    near: Pairs

    def groups(self) -> Ints:
        """For each row, the first that a chain of identical and near images joins it to."""
        return components(len(self.originals), self.near.first, self.near.second)[self.originals]

    def pairs(self, splits: Ints, partners: int) -> Pairs:
        """The pairs of rows, the most alike first. ``splits`` numbers each row's split.

        A thousand copies of an image make half a million pairs. So a pair is listed only if one
        of the two is among the first ``partners`` copies of its image in its split.
        """
        copied = np.flatnonzero(np.bincount(self.originals) > 1)
        near = self.near._replace(similarity=np.minimum(self.near.similarity, IDENTICAL - 1))
        links = Pairs(
            np.concatenate([copied, near.first, near.second]),
            np.concatenate([copied, near.second, near.first]),
            np.concatenate([np.full(len(copied), IDENTICAL), near.similarity, near.similarity]),
        )
        rows = np.flatnonzero(np.isin(self.originals, links.first))
        rows = rows[np.lexsort((splits[rows], self.originals[rows]))]
        runs = self.originals[rows] * (int(splits.max(initial=0)) + 1) + splits[rows]
        leading = rows[np.arange(len(rows)) - np.searchsorted(runs, runs) < partners]
        link, one = self._copies(links.first, leading)
        again, other = self._copies(links.second[link], rows)
        one, similarity = one[again], links.similarity[link[again]]
        found = Pairs(np.minimum(one, other), np.maximum(one, other), similarity).take(one != other)
        _, distinct = np.unique(found.first * len(splits) + found.second, return_index=True)
        return found.take(distinct[np.argsort(-found.similarity[distinct], kind="stable")])

    def count_across(self, splits: Ints) -> tuple[int, int]:
        """How many pairs of rows lie in two splits: of identical images, and of near ones."""
        sizes = np.bincount(self.originals)
        identical = int(sizes @ sizes)
        near = int(sizes[self.near.first] @ sizes[self.near.second])
        for split in np.flatnonzero(np.bincount(splits)):
            inside = np.bincount(self.originals[splits == split], minlength=len(sizes))
            identical -= int(inside @ inside)
            near -= int(inside[self.near.first] @ inside[self.near.second])
        return identical // 2, near

    def _copies(self, wanted: Ints, rows: Ints) -> tuple[Ints, Ints]:
        """Each place in ``wanted`` with each of its copies in ``rows``, which go by original."""
        starts = np.searchsorted(self.originals[rows], wanted)
        counts = np.searchsorted(self.originals[rows], wanted, "right") - starts
        return np.repeat(np.arange(len(wanted)), counts), rows[ranges(starts, counts)]


def drop_duplicates(index: SampleIndex, rows: Ints) -> Iterator[Dropped]:
    """The filter for `duplicates: drop`. It drops training samples only.

    A group is of identical images, or what ``index.near_groups`` joins. It loses all its training
    samples if it has one of another split or two labels, and otherwise all but one.
    """
    assert index.digests is not None
    keys = content_keys(index.digests)
    groups = originals(keys) if index.near_groups is None else index.near_groups
    rows = rows[np.bincount(groups[rows])[groups[rows]] > 1]
    # The least key stays, so that renaming or adding other files does not change the choice.
    rows = rows[np.lexsort((keys[rows], groups[rows]))]
    bounds = boundaries(np.unique(groups[rows], return_counts=True)[1])
    for start, stop in itertools.pairwise(bounds.tolist()):
        members = rows[start:stop]
        is_training = members < index.splits["train"].stop
        training, others = members[is_training], members[~is_training]
        if len(others):
            yield from _copies_of(index, keys, int(others[0]), training)
        elif len(set(index.labels[members].tolist())) > 1:
            yield Dropped(training, "has a duplicate with another label")
        else:
            yield from _copies_of(index, keys, int(training[0]), training[1:])


def _copies_of(index: SampleIndex, keys: Ints, kept: int, rows: Ints) -> Iterator[Dropped]:
    is_identical = keys[rows] == keys[kept]
    yield Dropped(rows[is_identical], f"is a copy of {index.name(kept)}")
    yield Dropped(rows[~is_identical], f"is a near duplicate of {index.name(kept)}")
