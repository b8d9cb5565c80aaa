"""Digests of what a source's rows hold, and the parallel pass over rows that computes them."""

import contextlib
import dataclasses
import pickle
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import TypeVar

import numpy as np
import xxhash

from shardsmith.core.arrays import Ints, distinct, windows
from shardsmith.core.hashing import code_digest
from shardsmith.core.index import DIGEST, Digests, Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.storage import cache
from shardsmith.storage.loose import LooseFiles

R = TypeVar("R")

_TASK_BYTES = 16 * 2**20
_TASK_ROWS = 4096


@contextlib.contextmanager
def readable(store: Store, pool: Pool) -> Iterator[tuple[Store, Pool]]:
    """Give the store ready to `read`, and a pool that can read it.

    Files that cannot seek are unpacked into a temporary folder, which a cluster cannot see.
    """
    if not store.unpacked_bytes:
        yield store, pool
        return
    local = pool if pool.is_local else Pool()
    with tempfile.TemporaryDirectory() as folder:
        yield store.seekable(Path(folder), local), local


def map_rows(
    function: Callable[[Store], R], store: Store, rows: Ints, pool: Pool, title: str
) -> Generator[tuple[Ints, R], None, None]:
    """Run ``function`` in the pool on a few megabytes of ``rows`` at a time.

    It gets a store of just those rows, ready to `read`. Yields each run of rows with its result,
    in order. Closing the generator stops the work.
    """
    spans = list(windows(store.sizes[rows], _TASK_BYTES, _TASK_ROWS))
    weights = [int(store.sizes[rows[start:stop]].sum()) for start, stop in spans]
    with readable(store, pool) as (ready, pool):
        tasks = (ready.take(rows[start:stop]) for start, stop in spans)
        with contextlib.closing(pool.map(function, tasks, weights, title)) as results:
            for (start, stop), result in zip(spans, results, strict=True):
                yield rows[start:stop], result


def map_all_rows(
    function: Callable[[Store], R], store: Store, pool: Pool, title: str
) -> Iterator[tuple[Ints, R]]:
    """As `map_rows` over every row, with only a file for each worker unpacked at a time."""
    if not store.unpacked_bytes:
        yield from map_rows(function, store, np.arange(len(store.sizes)), pool, title)
        return
    turns = store.origins().file.astype(np.int64) // pool.workers
    for rows in np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1]):
        for some, result in map_rows(function, store.take(rows), np.arange(len(rows)), pool, title):
            yield rows[some], result


def content_digests(source: Source, rows: Ints, pool: Pool) -> Digests:
    """The XXH3-128 of each row's image: of its encoded bytes, or its planes if it is raw pixels.

    An image has the same digest in a folder and in any container. One that cannot be read has
    zeros. Digests are cached, so a second call on unchanged files reads none of them.
    """
    store = getattr(source.store, "images", source.store)  # of a pair, not its mask
    if not len(rows):
        return np.zeros(0, DIGEST)
    if isinstance(store, LooseFiles):
        return store.digests(rows, pool)
    name = f"content {source.path.absolute()}"
    version = f"{store.fingerprint(rows, pool).xxh3_128} {reading_of(store)} {code_digest()}"
    entry = cache.load(name, version)
    known: Digests = entry.arrays["digests"] if entry else np.zeros(len(source), DIGEST)
    if len(missing := distinct(rows[known[rows] == np.zeros((), DIGEST)])):
        for some, digests in map_rows(_digests, store, missing, pool, "hashing"):
            known[some] = digests
        cache.store(name, version, cache.Entry({"digests": known}))
    return known[rows]


def with_digests(source: Source, pool: Pool) -> Source:
    """The source with its ``digests`` column filled in, for every row."""
    if source.digests is not None:
        return source
    digests = content_digests(source, np.arange(len(source)), pool)
    return dataclasses.replace(source, digests=digests)


def _digests(store: Store) -> Digests:
    digests = (
        bytes(DIGEST.itemsize) if isinstance(each, Rejection) else xxhash.xxh3_128_digest(each)
        for each in store.read()
    )
    return np.frombuffer(b"".join(digests), DIGEST)


def reading_of(store: Store) -> str:
    """Tells apart two readings of the same files, such as by two different image keys."""
    if isinstance(getattr(store, "images", store), LooseFiles):
        return ""  # whole files can be read in one way only
    hasher = xxhash.xxh3_128()
    pickler = pickle.Pickler(SimpleNamespace(write=hasher.update), protocol=4)
    pickler.fast = True  # else the bytes depend on which equal objects are the same object
    pickler.dump(store)
    return hasher.hexdigest()
