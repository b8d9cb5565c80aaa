"""What records should be: read from the source, converted as the build did, and hashed."""

import contextlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.scans.result import Digests
from shardsmith.core.arrays import Ints, windows
from shardsmith.core.index import Rejection, Source, Store
from shardsmith.core.parallel import Pool
from shardsmith.formats.tfrecord.example import IMAGE_KEY, LABEL_KEY, encode_example
from shardsmith.transforms.base import Transform

_TASK_BYTES = 16 * 2**20
_SLOW_TASK_RECORDS = 256
_TASK_RECORDS = 2048


@dataclass(frozen=True)
class _Task:
    format: str
    transform: Transform
    store: Store
    rows: Ints
    labels: Ints | None


def expected_digests(
    source: Source, rows: Ints, labels: Ints | None, transform: Transform, kind: str, pool: Pool
) -> tuple[Digests, dict[int, str]]:
    """A digest for each of ``rows``, and the reason at each place where there can be none."""
    order = np.argsort(rows, kind="stable")  # so that the source is read front to back
    weights = np.maximum(source.store.sizes[rows[order]], transform.output_bytes or 0)
    spans = list(
        windows(weights, _TASK_BYTES, _SLOW_TASK_RECORDS if transform.is_slow else _TASK_RECORDS)
    )
    digests = np.zeros(len(rows), np.uint64)
    reasons: dict[int, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        local = pool if pool.is_local else Pool()  # a cluster cannot see this folder
        store = source.store.seekable(Path(scratch), local)
        tasks = (
            _Task(
                kind,
                transform,
                store.take(rows[at]),
                rows[at],
                None if labels is None else labels[at],
            )
            for at in (order[a:b] for a, b in spans)
        )
        mapper = pool if store is source.store else local
        results = mapper.map(_digests, tasks, [b - a for a, b in spans], "comparing", " records")
        with contextlib.closing(results):
            for (start, stop), (own, rejected) in zip(spans, results, strict=True):
                digests[order[start:stop]] = own
                reasons |= {int(order[start + n]): reason for n, reason in rejected.items()}
    return digests, reasons


def _digests(task: _Task) -> tuple[Digests, dict[int, str]]:
    digests, rejected = np.zeros(len(task.rows), np.uint64), {}
    for n, value in enumerate(task.transform(task.store.read(), task.rows, lambda *_: None)):
        if isinstance(value, Rejection):
            rejected[n] = value.reason
        else:
            label = None if task.labels is None else int(task.labels[n])
            digests[n] = xxh3_64_intdigest(_stored(task.format, value, label))
    return digests, rejected


def _stored(kind: str, value: Any, label: int | None) -> Any:
    """The bytes that the scan of this format hashes."""
    if kind == "tfrecord":
        features = dict(value) if isinstance(value, Mapping) else {IMAGE_KEY: value}
        return encode_example(features if label is None else {**features, LABEL_KEY: label})
    if kind == "array":
        return np.broadcast_to(value.transpose(2, 0, 1), (3, *value.shape[:2])).tobytes()
    return value.astype("<f4").tobytes() if kind == "pickle" else value
