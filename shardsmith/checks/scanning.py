"""Read every shard of a dataset once, in parallel."""

import contextlib
import dataclasses
import functools
import importlib
import os
from collections.abc import Callable, Sequence

import numpy as np

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans.result import Request, Scan
from shardsmith.core.arrays import windows
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import file_digest
from shardsmith.core.impostors import read_head
from shardsmith.core.parallel import Pool
from shardsmith.sidecars import partition

Scanner = Callable[[Request, Shard, Scan], None]

# A module of `scans` and its function, imported on use.
_SCANNERS = {
    "recordio": ("recordio", "scan"),
    "tfrecord": ("tfrecord", "scan"),
    "webdataset": ("webdataset", "scan"),
    "array": ("fixed", "scan_array"),
    "pickle": ("fixed", "scan_pickle"),
    "folder": ("folder", "scan"),
}

# Small files share a task. Decoding takes far longer than reading, so its tasks are smaller.
_TASK_BYTES = 32 * 2**20
_DEEP_TASK_BYTES = 4 * 2**20
_OPENING_COSTS_BYTES = 2**15
_PARSING_COSTS_TIMES = 64


def scan_all(request: Request, shards: Sequence[Shard], pool: Pool) -> list[Scan]:
    for kind in {shard.format for shard in shards} & _SCANNERS.keys():
        _scanner(kind)  # imported once here, rather than in each worker
    weights = np.array([_weight(request, shard) for shard in shards], np.int64)
    spans = list(windows(weights, _DEEP_TASK_BYTES if request.deep else _TASK_BYTES))
    if pool.is_local and weights.any():  # workers that the largest shard would leave idle
        share = pool.workers * int(weights.max()) / int(weights.sum())
        request = dataclasses.replace(request, threads=max(1, round(share)))
    tasks, task_weights = (
        (shards[a:b] for a, b in spans),
        [int(weights[a:b].sum()) for a, b in spans],
    )
    results = pool.map(functools.partial(_scan_each, request), tasks, task_weights, "checking")
    with contextlib.closing(results):
        scans = [scan for batch in results for scan in batch]
    if held := [(shard, scan) for shard, scan in zip(shards, scans, strict=True) if scan.extents]:
        from shardsmith.checks.scans.recordio_decoding import decode_all

        decode_all(request, held, _DEEP_TASK_BYTES, pool)
    return scans


def _scanner(kind: str) -> Scanner:
    module, name = _SCANNERS[kind]
    scanner: Scanner = getattr(importlib.import_module(f"shardsmith.checks.scans.{module}"), name)
    return scanner


def _weight(request: Request, shard: Shard) -> int:
    """Of a run of images, judged by the first."""
    try:
        size = (request.root / shard.names[0]).stat().st_size
    except (OSError, ValueError):
        size = 0
    size *= _PARSING_COSTS_TIMES if shard.format == "partition" else 1
    return (size + _OPENING_COSTS_BYTES) * max(len(shard.members), 1)


def _scan_each(request: Request, shards: Sequence[Shard]) -> list[Scan]:
    return [_scan(request, shard) for shard in shards]


def _scan(request: Request, shard: Shard) -> Scan:
    found, path = Scan(), request.root / shard.name
    if shard.members:
        _scanner("folder")(request, shard, found)
        return found
    # What is missing or no regular file is named by the check of the files, and is never opened.
    present = [name for name in shard.names if os.path.isfile(request.root / name)]  # noqa: PTH113
    absent = [name for name in shard.names if not os.path.exists(request.root / name)]  # noqa: PTH110
    is_readable = len(present) + len(absent) == len(shard.names)
    if shard.format in _SCANNERS and shard.name in present and is_readable:
        with found.ledger.catching("framing", shard.name, path):
            read_head(path)
            _scanner(shard.format)(request, shard, found)
    elif shard.format == "partition" and present:
        with contextlib.suppress(DataError, OSError):  # `Recount.partition` reports the fault
            found.partition = partition.decode(path.read_bytes(), shard.name)
    for name in shard.names:
        if name not in present and not request.is_ours:
            found.ledger.error("files", name, "is missing, or is no regular file. Restore it.")
        elif name in present and name not in found.files:
            with found.ledger.catching("files", name, file := request.root / name):
                found.files[name] = (
                    file.stat().st_size,
                    file_digest(file) if request.is_ours else "",
                )
    return found
