"""One digest for many files, blind to where they are and when they were written."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import SupportsInt

import xxhash

from shardsmith.core.hashing import file_digest
from shardsmith.core.index import Fingerprint


def fingerprint(files: Iterable[tuple[str, SupportsInt, bytes]]) -> Fingerprint:
    """From each file's relative name, size and XXH3-128."""
    hasher, count, total = xxhash.xxh3_128(), 0, 0
    for name, size, content_digest in files:
        hasher.update(b"%b\0%d\0%b" % (os.fsencode(name), int(size), content_digest))
        count, total = count + 1, total + int(size)
    return Fingerprint(count, total, hasher.hexdigest())


def fingerprint_of_file(path: Path) -> Fingerprint:
    """Of its content alone: for a list of labels, whose name and place do not matter."""
    return fingerprint([("", path.stat().st_size, bytes.fromhex(file_digest(path)))])


def combined(*parts: Fingerprint) -> Fingerprint:
    digest = xxhash.xxh3_128_hexdigest("".join(part.xxh3_128 for part in parts).encode())
    return Fingerprint(sum(p.files for p in parts), sum(p.bytes for p in parts), digest)
