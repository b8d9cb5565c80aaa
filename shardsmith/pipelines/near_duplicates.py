"""The near duplicates of a source: decode its images once, search them, and cache both."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL

from shardsmith.core.arrays import Ints, Pixels
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, digest
from shardsmith.core.index import RawPixels, Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.images.search import MIN_SIMILARITY, near_pairs
from shardsmith.images.signatures import SIDE, Signatures, signature
from shardsmith.policy.duplicates import DuplicateParams, Duplicates, Pairs, content_keys, originals
from shardsmith.storage import cache
from shardsmith.storage.content import content_digests, map_rows

# From a payload to its image file or its pixels, if it has any. It is sent to the workers.
ImageOf = Callable[[Any], bytes | Pixels | None]


def with_duplicates(source: Source, params: DuplicateParams, pool: Pool) -> Source:
    """The source with the ``digests`` and ``near_groups`` that ``params`` need, for every row."""
    if params.duplicates == "keep" and not params.near_duplicates:
        return source
    digests, groups = content_digests(source, np.arange(len(source)), pool), None
    if params.near_duplicates:
        keys, image_of = content_keys(digests), functools.partial(_image_of, source.pixels)
        images = getattr(source.store, "images", source.store)  # of a pair, not its mask
        near = find_near(dataclasses.replace(source, store=images), keys, image_of, pool)
        groups = Duplicates(originals(keys), near).groups()
    return dataclasses.replace(source, digests=digests, near_groups=groups)


def find_near(
    source: Source, keys: Ints, image_of: ImageOf, pool: Pool, min_similarity: int = MIN_SIMILARITY
) -> Pairs:
    """The near pairs among the first rows of each key. A key is a content hash, or 0 to skip a row.

    Cache entries are named for the least key. So they are found again after files have moved or
    been packed into shards, and nearly always after some were added.
    """
    distinct, rows = np.unique(keys, return_index=True)
    distinct, rows = distinct[distinct != 0], rows[distinct != 0]
    if len(rows) < 2:
        return Pairs.none()
    name, version = f"{distinct[0]} {source.pixels}", f"{code_digest()} {PIL.__version__}"
    searched = f"{version} {digest(distinct.tobytes())} {min_similarity}"
    if (entry := cache.load(f"near pairs {name}", searched)) is None:
        signatures, missing = _cached(f"signatures {name}", version, distinct)
        missing, is_whole = missing[np.argsort(rows[missing])], True  # read in the files' order
        work = functools.partial(_signatures, image_of)
        for some, (own, were_read) in map_rows(work, source.store, rows[missing], pool, "decoding"):
            signatures[np.searchsorted(distinct, keys[some])] = own
            is_whole &= were_read
        if len(missing) and is_whole:
            known = cache.Entry({"keys": distinct, "signatures": signatures})
            cache.store(f"signatures {name}", version, known)
        entry = cache.Entry(near_pairs(signatures, min_similarity, pool.runtime.quiet)._asdict())
        if is_whole:
            cache.store(f"near pairs {name}", searched, entry)
    first, second, similarity = (entry.arrays[each] for each in Pairs._fields)
    return Pairs(rows[first], rows[second], similarity)


def _cached(name: str, version: str, keys: Ints) -> tuple[Signatures, Ints]:
    """A signature for each of the ascending keys, and the places of those still to be made."""
    signatures = np.zeros((len(keys), SIDE, SIDE), np.uint8)
    if (entry := cache.load(name, version)) is None:
        return signatures, np.arange(len(keys))
    known = entry.arrays["keys"]
    places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    entry.arrays["signatures"].take(places, axis=0, out=signatures, mode="clip")
    return signatures, np.flatnonzero(known[places] != keys)


def _signatures(image_of: ImageOf, store: Store) -> tuple[Signatures, bool]:
    """Also whether every row could be read. What does not decode is flat, and matches nothing."""
    payloads = store.read()
    signatures = np.zeros((len(payloads), SIDE, SIDE), np.uint8)
    for row, payload in enumerate(payloads):
        with contextlib.suppress(DataError):
            if not isinstance(payload, Rejection) and (image := image_of(payload)) is not None:
                signatures[row] = signature(image)
    return signatures, not any(isinstance(each, Rejection) for each in payloads)


def _image_of(pixels: RawPixels | None, payload: bytes) -> bytes | Pixels:
    return pixels.image(payload) if pixels else bytes(payload)
