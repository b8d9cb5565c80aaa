"""The usual TFRecord shard (uncompressed, sound, with ImageNet's keys), checked without a copy."""

import struct
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import xxhash

from shardsmith.checks.scans.buffers import BLOCK_BYTES, PAGE_BYTES
from shardsmith.checks.scans.glance import glance
from shardsmith.checks.scans.result import Digests
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import open_sequential, read_buffer
from shardsmith.core.limits import MAX_RECORD_BYTES
from shardsmith.core.parallel import tick
from shardsmith.formats.tfrecord import HEAD_BYTES, OVERHEAD_BYTES, begins_plainly, unframe

_LENGTH = struct.Struct("<Q")


class Usual(NamedTuple):
    """The framed size, label and perhaps picture digest of each record; the file's digest."""

    sizes: Ints
    labels: Ints
    contents: Digests | None
    xxh3_128: str


def read_usual(path: Path, wants_contents: bool) -> Usual | None:
    """None at the first damaged or unusual record: the general reader says what is wrong."""
    hasher, sizes, labels, contents = xxhash.xxh3_128(), array("q"), array("q"), array("Q")
    try:
        for record in _records(path, hasher):
            if not (seen := glance(unframe(cast(bytes, record)))):  # a view gives a view
                return None
            sizes.append(len(record))
            labels.append(seen[1])
            if wants_contents:
                contents.append(xxhash.xxh3_64_intdigest(seen[0]))
    except DataError:
        return None
    tick(sum(sizes))
    digests = np.array(contents) if wants_contents else None
    return Usual(np.array(sizes), np.array(labels), digests, hasher.hexdigest())


def _records(path: Path, hasher: xxhash.xxh3_128) -> Iterator[memoryview]:
    """Cut by their stated lengths, unchecked. Each is valid until the next is asked for.

    Blocks are read to the middle of the buffer. A record's unfinished start moves to just before.
    """
    view, middle, rest, size = read_buffer(2 * BLOCK_BYTES), BLOCK_BYTES, memoryview(b""), 0
    with open_sequential(path) as file:
        while True:
            if size > middle:
                if not begins_plainly(bytes(rest[:HEAD_BYTES])) or size > MAX_RECORD_BYTES:
                    raise DataError("has a length that no buffer should grow for.")
                middle = size + -size % PAGE_BYTES
                view = read_buffer(2 * middle)
            at = middle - len(rest)
            view[at:middle] = rest
            end = middle + (file.readinto(view[middle:][: max(BLOCK_BYTES, size - len(rest))]) or 0)
            if end == middle:
                break
            hasher.update(view[middle:end])
            while at + HEAD_BYTES <= end:
                size = _LENGTH.unpack_from(view, at)[0] + OVERHEAD_BYTES
                if at + size > end:
                    break
                yield view[at : at + size]
                at, size = at + size, 0
            rest = view[at:end]
    if len(rest):
        raise DataError("is cut short.")
