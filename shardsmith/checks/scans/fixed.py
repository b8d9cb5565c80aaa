"""Arrays and worker pickles: a head, then images of one size."""

import math

import numpy as np

from shardsmith.checks.dataset import Shard, labels_name
from shardsmith.checks.scans.result import Request, Scan, digests_of
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import CHUNK_BYTES
from shardsmith.core.impostors import read_head
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.formats.array import npy
from shardsmith.formats.worker_pickle import codec as worker_pickle
from shardsmith.formats.written import array_header, array_labels, pickle_layout
from shardsmith.storage.streams import Stream, open_stream


def scan_array(request: Request, shard: Shard, found: Scan) -> None:
    path, labels = request.root / shard.name, labels_name(shard.name)
    header = array_header(path)
    size = math.prod(header.shape[1:])
    if header.dtype != "|u1" or len(header.shape) != 4 or not 0 < size <= MAX_RECORD_BYTES:
        raise DataError(f"has {header.dtype} of the shape {header.shape}, not uint8 N x 3 x H x W.")
    with open_stream(path) as stream:
        head = stream.reader.read(header.offset)
        if request.is_ours and head != npy.header(header.dtype, header.shape):
            found.ledger.error("framing", shard.name, "has a damaged header. Rebuild it.")
        _read_images(request, shard, stream, header.shape[0], size, found)
    with found.ledger.catching("counts", labels, request.root / labels):
        if (shape := array_header(request.root / labels).shape) != (found.count,):
            counts = f"has the shape {shape}, but {shard.name} holds {found.count:,} images"
            raise DataError(f"{counts}. Restore both, or rebuild the dataset.")
        found.labels = array_labels(path, found.count)
    found.is_whole = found.labels is not None


def scan_pickle(request: Request, shard: Shard, found: Scan) -> None:
    path = request.root / shard.name
    first, found.labels = pickle_layout(path)
    parsed = worker_pickle.parse_head(read_head(path))
    assert parsed
    tail = worker_pickle.tail(found.labels, parsed[1])
    with open_stream(path) as stream:
        stream.reader.read(first)
        _read_images(request, shard, stream, parsed[0], worker_pickle.IMAGE_BYTES, found, tail)
    found.is_whole = True


def _read_images(
    request: Request,
    shard: Shard,
    stream: Stream,
    count: int,
    size: int,
    found: Scan,
    tail: bytes = b"",
) -> None:
    at_once = max(CHUNK_BYTES // size, 1)
    buffer, contents = memoryview(bytearray(min(at_once, count) * size)), [np.zeros(0, np.uint64)]
    for first in range(0, count, at_once):
        block = buffer[: min(at_once, count - first) * size]
        stream.reader.readinto(block)
        if request.wants_contents:
            bounds = np.arange(0, len(block) + 1, size)
            contents.append(digests_of(block, bounds[:-1], bounds[1:]))
        if request.deep and shard.format == "pickle":
            is_finite = np.isfinite(np.frombuffer(block, "<f4").reshape(-1, size // 4)).all(axis=1)
            rows, text = first + np.flatnonzero(~is_finite), "holds NaN or infinity. Rebuild it."
            found.ledger.errors("decode", shard.name, rows, lambda n: (f"record {n}", text))  # noqa: B023
    if stream.reader.read(len(tail) + 1) != tail:
        message = "is damaged after its images, and would not load. Rebuild it."
        found.ledger.error("framing", shard.name, message)
    found.count = count
    found.contents = np.concatenate(contents) if request.wants_contents else None
    found.files[shard.name] = (request.root / shard.name).stat().st_size, stream.xxh3_128()
