"""A run of images that are files of their own."""

import os
import stat

import numpy as np
from xxhash import xxh3_64_intdigest

from shardsmith.checks.dataset import Shard
from shardsmith.checks.scans.result import Request, Scan, decoding_fault
from shardsmith.core.hashing import digest
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.images.sniff import ends_whole


def scan(request: Request, shard: Shard, found: Scan) -> None:
    found.is_whole, found.count, found.labels = True, len(shard.members), np.array(shard.labels)
    contents, prefix = np.zeros(found.count, np.uint64), f"{request.root}/"
    for row, name in enumerate(shard.members):
        try:
            image = _read(prefix + name)
        except OSError as fault:
            found.is_whole = False
            if not (request.is_ours and isinstance(fault, FileNotFoundError)):  # else "is missing"
                found.ledger.error("files", name, f"cannot be read ({fault.strerror}). Mend it.")
            continue
        found.files[name] = len(image), digest(image) if request.is_ours else ""
        if request.wants_contents:
            contents[row] = xxh3_64_intdigest(image)
        # An image has no framing but its own: one that may be cut short is decoded, to see.
        is_whole = ends_whole(image)
        if (request.deep or not is_whole) and (reason := decoding_fault(image, request.size)):
            found.ledger.error("decode" if is_whole else "framing", name, reason)
    found.contents = contents if request.wants_contents else None


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe must not hang
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_RECORD_BYTES:
            raise OSError(0, f"it is no file of at most {MAX_RECORD_BYTES >> 20} MiB")
        content = os.read(descriptor, status.st_size)
        while len(content) < status.st_size and (more := os.read(descriptor, status.st_size)):
            content += more
        return content
    finally:
        os.close(descriptor)
