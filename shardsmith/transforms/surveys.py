"""Passes over a source's images that come before a build. Their results are cached."""

import contextlib
import functools
from collections.abc import Callable, Set
from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints, distinct
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_version, digest
from shardsmith.core.index import DIGEST, Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.images.decode import Exif, check_decodes, dimensions
from shardsmith.images.masks import Palette, grey_levels
from shardsmith.storage import cache
from shardsmith.storage.content import content_digests, map_rows, reading_of
from shardsmith.transforms.segmentation import PairToFeatures

_UNREAD = np.zeros((), DIGEST)


def undecodable(source: Source, rows: Ints, pool: Pool) -> dict[int, str]:
    """The reason for each of ``rows`` whose image does not decode.

    Verdicts are kept by content, so only a new or changed image is decoded again.
    """
    rows = distinct(rows)
    digests = content_digests(source, rows, pool)
    name = f"decodes {source.path.absolute()}"
    entry = cache.load(name, code_version()) or cache.Entry({"sound": np.zeros(0, DIGEST)})
    sound = entry.arrays["sound"]
    reasons: dict[int, str] = {}
    pending = []
    for place in np.flatnonzero(~np.isin(digests, sound)).tolist():
        if (reason := entry.facts.get(digests[place].tobytes().hex())) is None:
            pending.append(place)
        else:
            reasons[int(rows[place])] = reason
    if not pending:
        return reasons
    faults, is_sound = dict(entry.facts), np.zeros(len(rows), bool)
    for some, verdicts in map_rows(_verdicts, source.store, rows[pending], pool, "decoding"):
        for place, verdict in zip(np.searchsorted(rows, some).tolist(), verdicts, strict=True):
            is_sound[place] = verdict is None and digests[place] != _UNREAD
            if verdict is not None:
                reasons[int(rows[place])] = verdict.reason
                if not verdict.may_pass and digests[place] != _UNREAD:
                    faults[digests[place].tobytes().hex()] = verdict.reason
    known = np.concatenate([sound, digests[is_sound]])
    cache.store(name, code_version(), cache.Entry({"sound": known}, faults))
    return reasons


def _verdicts(store: Store) -> list[Rejection | None]:
    return [each if isinstance(each, Rejection) else _verdict(each) for each in store.read()]


def _verdict(image: bytes) -> Rejection | None:
    try:
        check_decodes(bytes(image))
    except DataError as error:
        return Rejection(str(error), may_pass=isinstance(error.__context__, MemoryError))
    return None


def common_size(source: Source, rows: Ints, pool: Pool, exif: Exif = "ignore") -> tuple[int, int]:
    """Width and height, from every image's header. Undecodable ones are left to the build."""
    rows = np.sort(rows)
    width, height = remembered(
        "size", source, rows, pool, exif, lambda: _measure(source, rows, pool, exif)
    )
    return width, height


def _measure(source: Source, rows: Ints, pool: Pool, exif: Exif) -> tuple[int, int]:
    first_rows: dict[tuple[int, int], int] = {}
    results = map_rows(functools.partial(_sizes, exif), source.store, rows, pool, "measuring")
    with contextlib.closing(results):
        for some, found in results:
            for size, place in found.items():
                first_rows.setdefault(size, int(some[place]))
            if len(first_rows) > 1:
                break
    if len(first_rows) != 1:
        sizes = [f"{source.name(row)} is {w} x {h}" for (w, h), row in first_rows.items()]
        raise DataError(
            f"{source.path}: an array needs images of one size, but "
            f"{' and '.join(sizes[:2]) or 'none can be decoded'}. Set size, or another format."
        )
    return next(iter(first_rows))


def _sizes(exif: Exif, store: Store) -> dict[tuple[int, int], int]:
    """Each size that occurs, and the first place that has it."""
    found: dict[tuple[int, int], int] = {}
    for place, payload in enumerate(store.read()):
        if isinstance(payload, bytes):
            with contextlib.suppress(DataError):
                found.setdefault(dimensions(payload, exif), place)
    return found


def has_only_greys(masks: Store, greys: Set[int], palette: Palette | None, pool: Pool) -> bool:
    """Whether no mask stores a number outside ``greys``. It stops at the first that does."""
    check = functools.partial(_has_only, greys, palette)
    rows = np.arange(len(masks.sizes))
    # Most sets show another number at once, and then no worker need start.
    if not check(masks.take(rows[:4])):
        return False
    with contextlib.closing(map_rows(check, masks, rows, pool, "reading masks")) as results:
        return all(passed for _, passed in results)


def _has_only(greys: Set[int], palette: Palette | None, masks: Store) -> bool:
    for payload in masks.read():
        with contextlib.suppress(DataError):  # a bad mask is left to the build
            if isinstance(payload, bytes) and not grey_levels(payload, palette) <= greys:
                return False
    return True


def labels_in_masks(
    source: Source, rows: Ints, transform: PairToFeatures, pool: Pool
) -> list[list[int]]:
    """The ascending labels in the mask of each of ``rows``, at full size. A bad one has none."""

    def find() -> list[list[int]]:
        work = functools.partial(_labels_in, transform)
        results = map_rows(work, source.store, rows, pool, "reading masks")
        return [labels for _, some in results for labels in some]

    settings = (transform.reading, transform.part_order)
    found: list[list[int]] = remembered("mask labels", source, rows, pool, settings, find)
    return found


def _labels_in(transform: PairToFeatures, pairs: Store) -> list[list[int]]:
    def labels(pair: Any) -> list[int]:
        with contextlib.suppress(DataError):
            if not isinstance(pair, Rejection):
                return list(map(int, distinct(transform.mask_of(pair.masks).values.ravel())))
        return []

    return list(map(labels, pairs.read()))


def remembered(
    title: str, source: Source, rows: Ints, pool: Pool, settings: object, find: Callable[[], Any]
) -> Any:
    """What ``find`` gives, as JSON types. It runs again if the rows or the settings change."""
    content = f"{source.store.fingerprint(rows, pool).xxh3_128} {digest(rows.tobytes())}"
    entry = cache.cached(
        f"{title} {source.path.absolute()}",
        f"{content} {reading_of(source.store)} {settings!r} {code_version()}",
        lambda: cache.Entry({}, {title: find()}),
    )
    return entry.facts[title]
