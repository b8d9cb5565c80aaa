"""The one size that a source's images have, if they have one."""

import contextlib
import functools
import tempfile
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints, windows
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, digest
from shardsmith.core.index import Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.images.decode import Exif, dimensions
from shardsmith.storage import cache

_TASK_BYTES = 16 * 2**20
_TASK_RECORDS = 2048


def common_size(source: Source, rows: Ints, pool: Pool, exif: Exif = "ignore") -> tuple[int, int]:
    """Width and height, from every image's header. Undecodable ones are left to the build."""
    rows = np.sort(rows)
    content = f"{source.store.fingerprint(rows, pool).xxh3_128} {digest(rows.tobytes())}"
    entry = cache.cached(
        f"size {source.path.absolute()}",
        f"{content} {exif} {code_digest()}",
        lambda: cache.Entry({}, {"size": _measure(source, rows, pool, exif)}),
    )
    width, height = entry.facts["size"]
    return width, height


def _measure(source: Source, rows: Ints, pool: Pool, exif: Exif) -> tuple[int, int]:
    spans = list(windows(source.store.sizes[rows], _TASK_BYTES, _TASK_RECORDS))
    first_rows: dict[tuple[int, int], int] = {}
    with tempfile.TemporaryDirectory() as scratch:
        store = source.store.seekable(Path(scratch), Pool())
        pool = pool if store is source.store else Pool()  # a cluster cannot see this folder
        tasks = (store.take(rows[start:stop]) for start, stop in spans)
        measure = functools.partial(_sizes, exif)
        results = pool.map(measure, tasks, [b - a for a, b in spans], "measuring", " images")
        with contextlib.closing(results):
            for (start, _), found in zip(spans, results, strict=True):
                for size, place in found.items():
                    first_rows.setdefault(size, int(rows[start + place]))
                if len(first_rows) > 1:
                    break
    if len(first_rows) != 1:
        sizes = [f"{store.name(row)} is {w} x {h}" for (w, h), row in first_rows.items()]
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
