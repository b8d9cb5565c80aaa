"""Find the near duplicates among signatures, in time that grows as n log n.

1. A forest of random projection trees gives each image the neighbours that are closest in outline.
2. Each of those pairs is aligned and compared at half size, and the promising ones at full size.
3. A pair is kept if it is similar enough, and stands out from the other neighbours of its images.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.random import RandomState
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, components
from shardsmith.core.progress import Advance, progress
from shardsmith.images.signatures import (
    IDENTICAL,
    SIDE,
    SYMMETRIC_TERMS,
    Details,
    Signatures,
    Thousandths,
    correlate,
    details,
    is_flat,
    outlines,
)

MIN_SIMILARITY = 735

_TREES = 24
_LEAF = 256
_NEIGHBOURS = 16
_PROMISING = 600  # the correlation at half size that earns a comparison at full size
# Digits or X-rays all resemble one another. Where promising pairs link over a hundredth of a set,
# and an image's `_CROWD`th neighbour falls short of a perfect correlation by x, a duplicate of it
# may fall short by only x squared, unless it is `_CERTAIN`.
_CROWD = 12
_CERTAIN = 980
_BATCH = 128  # few enough images to stay in the processor's cache


class NearPairs(NamedTuple):
    """Positions in the signatures, each pair once, and their similarity in thousandths."""

    first: Ints
    second: Ints
    similarity: Thousandths


def near_pairs(
    signatures: Signatures, min_similarity: int = MIN_SIMILARITY, quiet: bool = True
) -> NearPairs:
    """The pairs that show the same photograph. The order of ``signatures`` makes no difference."""
    rows = _searchable(signatures)
    if len(rows) < 2:
        return NearPairs(rows[:0], rows[:0], np.zeros(0, np.int16))
    vectors = _batched(lambda some: outlines(signatures[some]), rows)
    with progress("searching", _TREES, "tree", quiet) as advance:
        neighbours = _neighbours(vectors, advance)

    small = _batched(lambda some: details(signatures[some], SIDE // 2), rows)
    roughly = functools.partial(_compare, small.__getitem__, vectors)
    images = np.broadcast_to(np.arange(len(rows), dtype=np.int32)[:, None], neighbours.shape)
    with progress("comparing", len(rows), "image", quiet) as advance:
        is_promising = _batched(roughly, images, neighbours, advance=advance)[..., 0] >= _PROMISING
    first, second = _distinct(images[is_promising], neighbours[is_promising])

    closely = functools.partial(_compare, lambda some: details(signatures[rows[some]]), vectors)
    with progress("confirming", len(first), "pair", quiet) as advance:
        correlation, similarity = _batched(closely, first, second, advance=advance).T
    is_near = similarity >= min_similarity

    families = components(len(rows), first, second)
    is_common = np.bincount(families)[families] > max(_CROWD, len(rows) // 100)
    doubts = np.flatnonzero(is_near & is_common[first] & (correlation < _CERTAIN))
    if len(doubts):
        doubted, crowd = np.union1d(first[doubts], second[doubts]), np.zeros(len(rows), np.int64)
        around = _batched(closely, images[doubted].ravel(), neighbours[doubted].ravel())[:, 0]
        crowd[doubted] = np.sort(around.reshape(len(doubted), -1))[:, -_CROWD]
        room = IDENTICAL - np.maximum(crowd[first[doubts]], crowd[second[doubts]])
        is_near[doubts] = IDENTICAL - correlation[doubts] <= room * room // IDENTICAL
    return NearPairs(rows[first[is_near]], rows[second[is_near]], similarity[is_near])


def _searchable(signatures: Signatures) -> Ints:
    """The rows that are not flat, in an order that only their pixels decide."""
    rows = np.flatnonzero(~_batched(is_flat, signatures))
    hashes = (xxhash.xxh3_64_intdigest(signatures[row].tobytes()) for row in rows)
    return rows[np.argsort(np.fromiter(hashes, np.uint64, len(rows)), kind="stable")]


def _neighbours(vectors: NDArray[np.int8], advance: Advance) -> NDArray[np.int32]:
    """For each outline, the rows of the closest that shared a leaf with it, mirrored or not."""
    count = len(vectors)
    wanted = min(_NEIGHBOURS, count - 1)
    # A key holds the closeness above the row. No two are equal, so every sort agrees on them.
    no_key = -(2**62)
    best = np.full((count, wanted), no_key)
    rng = RandomState(0)
    for _ in range(_TREES if count > _LEAF else 1):
        for rows in _leaves(vectors, np.arange(count), rng):
            leaf = vectors[rows].astype(np.float32)
            even, odd = leaf[:, :SYMMETRIC_TERMS], leaf[:, SYMMETRIC_TERMS:]
            closeness = np.abs(odd @ (odd.T * _LEAF))
            closeness += even @ (even.T * _LEAF)
            closeness += np.arange(len(rows), dtype=np.float32)
            np.fill_diagonal(closeness, -(2**24))
            top = np.partition(closeness, -wanted)[:, -wanted:].astype(np.int64)
            keys = np.sort(np.hstack([best[rows], (top // _LEAF << 32) + rows[top % _LEAF]]))
            keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = no_key
            best[rows] = np.sort(keys)[:, -wanted:]
        advance(1)
    return best.astype(np.int32)  # the low half of each key


def _leaves(vectors: NDArray[np.int8], rows: Ints, rng: RandomState) -> Iterator[Ints]:
    """Halve ``rows`` along the line through two of them, down to leaves of about one size."""
    leaves = -(-len(rows) // _LEAF)
    if leaves == 1:
        yield rows
        return
    even = vectors.take(rows, axis=0)[:, :SYMMETRIC_TERMS].astype(np.float32)
    one, other = even[rng.randint(len(rows), size=2, dtype=np.int64)]
    keys = ((even @ (one - other)).astype(np.int64) << 32) + rows
    cut = len(rows) * (leaves // 2) // leaves
    is_low = keys < np.partition(keys, cut)[cut]
    yield from _leaves(vectors, rows[is_low], rng)
    yield from _leaves(vectors, rows[~is_low], rng)


def _compare(
    details_of: Callable[[Ints], Details], vectors: NDArray[np.int8], one: Ints, other: Ints
) -> Thousandths:
    """The correlation and the similarity of each pair, along a new last axis.

    Mirroring and moving give unrelated images more chances to fit. So in the similarity, what
    still differs counts thrice after mirroring, and a sixth more for each further 3% of movement.
    """
    first, second = np.minimum(one, other).ravel(), np.maximum(one, other).ravel()
    odd = vectors[:, SYMMETRIC_TERMS:]
    is_mirrored = (odd[first].astype(np.int32) * odd[second]).sum(axis=1) < 0
    fixed = details_of(second)
    fixed[is_mirrored] = fixed[is_mirrored, :, ::-1]
    correlation, moved = correlate(details_of(first), fixed)
    weight = np.where(is_mirrored, 3, 1) * (180 + np.maximum(moved - 30, 0))
    similarity = IDENTICAL - (IDENTICAL - correlation) * weight // 180
    return np.stack([correlation, similarity], axis=1).astype(np.int16).reshape(*one.shape, 2)


def _distinct(one: Ints, other: Ints) -> tuple[Ints, Ints]:
    keys = np.unique((np.minimum(one, other).astype(np.int64) << 32) + np.maximum(one, other))
    return keys >> 32, keys & (2**32 - 1)


def _batched(
    function: Callable[..., NDArray[Any]], *arrays: NDArray[Any], advance: Advance = lambda _: None
) -> NDArray[Any]:
    """``function`` of the arrays, a few of their rows at a time."""
    results = []
    for start in range(0, max(len(arrays[0]), 1), _BATCH):
        results.append(function(*(each[start : start + _BATCH] for each in arrays)))
        advance(len(results[-1]))
    return np.concatenate(results)
