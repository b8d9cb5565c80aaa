"""Decode RecordIO images in a pass of their own, so that the workers can share one large .rec."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans.result import Request, Scan, decoding_fault
from shardsmith.core.arrays import windows
from shardsmith.core.parallel import Pool
from shardsmith.formats.recordio.codec import payload_of
from shardsmith.storage.containers import Container
from shardsmith.storage.packed import PackedFiles


def decode_all(
    request: Request, held: Sequence[tuple[Shard, Scan]], task_bytes: int, pool: Pool
) -> None:
    """Each scan has its ``extents``, and gains a finding for each image that does not decode."""
    stores = []
    for shard, scan in held:
        assert scan.extents
        assert scan.keys is not None
        file = Container.at(request.root / shard.name, shard.name)
        columns = (np.zeros(scan.count, np.uint8), *scan.extents, scan.keys)
        stores.append(PackedFiles((file,), *columns, payload_of))
        scan.extents = None
    store, scan_of = PackedFiles.joined(stores), {shard.name: scan for shard, scan in held}
    spans = list(windows(store.sizes, task_bytes))
    tasks, weights = (store.take(np.arange(*span)) for span in spans), [b - a for a, b in spans]
    results = pool.map(
        functools.partial(_decode, request.size), tasks, weights, "decoding", " images"
    )
    with contextlib.closing(results):
        for name, key, reason in (fault for faults in results for fault in faults):
            scan_of[name].ledger.error("decode", name, reason, f"record {key}")


def _decode(size: int | None, store: PackedFiles) -> list[tuple[str, int, str]]:
    return [
        (store.files[store.file[row]].name, int(store.position[row]), reason)
        for row, image in enumerate(store.read())
        if (reason := decoding_fault(image, size))
    ]
