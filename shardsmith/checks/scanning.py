"""Read every shard of a dataset once, in parallel."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence

import numpy as np

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans import fixed, folder, recordio, tfrecord, webdataset
from shardsmith.checks.scans.result import Request, Scan, decoding_fault
from shardsmith.core.arrays import windows
from shardsmith.core.hashing import file_digest
from shardsmith.core.impostors import read_head
from shardsmith.core.parallel import Pool
from shardsmith.formats.recordio import payload_of
from shardsmith.sources.files.containers import Container
from shardsmith.sources.files.packed import PackedFiles

SCANNERS: dict[str, Callable[[Request, Shard, Scan], None]] = {
    "recordio": recordio.scan,
    "tfrecord": tfrecord.scan,
    "webdataset": webdataset.scan,
    "array": fixed.scan_array,
    "pickle": fixed.scan_pickle,
    "folder": folder.scan,
}

# Small files share a task. Decoding takes far longer than reading, so its tasks are smaller.
_TASK_BYTES = 32 * 2**20
_DEEP_TASK_BYTES = 4 * 2**20
_OPENING_COSTS_BYTES = 2**15


def scan_all(request: Request, shards: Sequence[Shard], pool: Pool) -> list[Scan]:
    weights = np.array([_weight(request, shard) for shard in shards], np.int64)
    spans = list(windows(weights, _DEEP_TASK_BYTES if request.deep else _TASK_BYTES))
    tasks, task_weights = (
        (shards[a:b] for a, b in spans),
        [int(weights[a:b].sum()) for a, b in spans],
    )
    results = pool.map(functools.partial(_scan_each, request), tasks, task_weights, "checking")
    with contextlib.closing(results):
        scans = [scan for batch in results for scan in batch]
    _decode_recordio(request, shards, scans, pool)
    return scans


def _weight(request: Request, shard: Shard) -> int:
    """Of a run of pictures, judged by the first."""
    try:
        size = (request.root / shard.names[0]).stat().st_size
    except (OSError, ValueError):
        size = 0
    return (size + _OPENING_COSTS_BYTES) * max(len(shard.members), 1)


def _scan_each(request: Request, shards: Sequence[Shard]) -> list[Scan]:
    return [_scan(request, shard) for shard in shards]


def _scan(request: Request, shard: Shard) -> Scan:
    found, path = Scan(), request.root / shard.name
    if shard.members:
        folder.scan(request, shard, found)
        return found
    # What is missing or no regular file is named by the check of the files, and is never opened.
    present = [name for name in shard.names if os.path.isfile(request.root / name)]  # noqa: PTH113
    is_readable = all(name in present or not (request.root / name).exists() for name in shard.names)
    if shard.format in SCANNERS and shard.name in present and is_readable:
        with found.ledger.catching("framing", shard.name, path):
            read_head(path)
            SCANNERS[shard.format](request, shard, found)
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


def _decode_recordio(
    request: Request, shards: Sequence[Shard], scans: Sequence[Scan], pool: Pool
) -> None:
    """In a pass of its own, so that the workers can share one large .rec."""
    if not (
        held := [(shard, scan) for shard, scan in zip(shards, scans, strict=True) if scan.extents]
    ):
        return
    stores = []
    for shard, scan in held:
        assert scan.extents
        assert scan.keys is not None
        file = Container.at(request.root / shard.name, shard.name)
        columns = (np.zeros(scan.count, np.uint8), *scan.extents, scan.keys)
        stores.append(PackedFiles((file,), *columns, payload_of))
        scan.extents = None
    store, scan_of = PackedFiles.joined(stores), {shard.name: scan for shard, scan in held}
    spans = list(windows(store.sizes, _DEEP_TASK_BYTES))
    tasks, weights = (store.take(np.arange(*span)) for span in spans), [b - a for a, b in spans]
    results = pool.map(
        functools.partial(_decode, request.size), tasks, weights, "decoding", " pictures"
    )
    with contextlib.closing(results):
        for name, key, reason in (fault for faults in results for fault in faults):
            scan_of[name].ledger.error("decode", name, reason, f"record {key}")


def _decode(size: int | None, store: PackedFiles) -> list[tuple[str, int, str]]:
    return [
        (store.files[store.file[row]].name, int(store.position[row]), reason)
        for row, picture in enumerate(store.read())
        if (reason := decoding_fault(picture, size))
    ]
