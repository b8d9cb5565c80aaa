"""One pass over a .rec, without its index: every head, and a digest of every payload.

A search for heads goes on past damage, and cannot be misled by the index that it is to judge.
"""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.checks.scans.result import Digests, Request, digests_of
from shardsmith.core.arrays import Ints
from shardsmith.core.blocks import Blocks
from shardsmith.core.hashing import Hasher, chunks_of, hashing
from shardsmith.core.parallel import tick
from shardsmith.formats.recordio.codec import FIRST, FRAME_BYTES, HEAD, LENGTH_BITS, LENGTH_MASK
from shardsmith.formats.recordio.walk import (
    FIRST_LABEL,
    FLAG,
    HEAD_WORDS,
    ID,
    ID2,
    LABEL,
    LENGTH,
    SECOND_LABEL,
    Heads,
    search_heads,
)

_STRETCH_BYTES = 2**25

Columns = dict[str, NDArray[Any]]


def read_heads(path: Path, request: Request) -> tuple[Columns, int, str]:
    """The columns of `_narrowed` and perhaps "content"; and the file's size and digest.

    Only a manifest has a use for the digest. Without one, threads can share the file.
    """
    with Blocks(path) as blocks:
        size, digest, wants_contents = blocks.size, "", request.wants_contents
        spans = [
            range(size)[at : at + _STRETCH_BYTES] for at in range(0, size or 1, _STRETCH_BYTES)
        ]
        if request.is_ours:
            with hashing(blocks, may_use_thread=request.threads > 1) as (hasher, digest_of_file):
                read = functools.partial(_stretch, blocks, hasher, wants_contents)
                stretches, digest = _ticking(map(read, spans)), digest_of_file()
        else:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(request.threads) as threads:
                read = functools.partial(_apart, path, wants_contents)
                stretches = _ticking(threads.map(read, spans))
    columns = {name: np.concatenate([s.pop(name) for s in stretches]) for name in [*stretches[0]]}
    if not (is_start := columns["word"] >> LENGTH_BITS <= FIRST).all():
        columns = {name: column[is_start] for name, column in columns.items()}
    return columns, size, digest


def _ticking(stretches: Iterable[Columns]) -> list[Columns]:
    done = []
    for stretch in stretches:
        done.append(stretch)
        tick(_STRETCH_BYTES)
    return done


def _apart(path: Path, wants_contents: bool, span: range) -> Columns:
    with Blocks(path) as blocks:
        return _stretch(blocks, None, wants_contents, span)


def _stretch(blocks: Blocks, hasher: Hasher | None, wants_contents: bool, span: range) -> Columns:
    """The records that begin in ``span``."""
    offsets: list[Ints] = [np.zeros(0, np.int64)]
    payloads, heads = _Payloads(), [np.zeros((0, HEAD_WORDS), "<u4")]
    for start, block, places, found in search_heads(blocks, hasher, span):
        if wants_contents:
            payloads.add(block, places, found)
        offsets.append(start + places)
        heads.append(found)
    columns = _narrowed(np.concatenate(offsets), np.concatenate(heads))
    if wants_contents:
        columns["content"] = payloads.finish(blocks.path, span.stop)
    return columns


def _narrowed(offsets: Ints, heads: Heads) -> Columns:
    flag = heads[:, FLAG].copy()
    return {
        "offset": offsets,
        "word": heads[:, LENGTH].copy(),
        "flag": flag,
        "label": np.where(flag > 0, heads[:, FIRST_LABEL], heads[:, LABEL]).view("<f4"),
        "second": heads[:, SECOND_LABEL].copy().view("<f4"),
        "id": heads[:, ID] | heads[:, ID + 1].astype(np.uint64) << np.uint64(32),
        # Fields that shardsmith always leaves at zero.
        "has_stray": (heads[:, ID2] | heads[:, ID2 + 1] | heads[:, LABEL] * (flag > 0)) != 0,
    }


class _Payloads:
    """Hashes each payload while its block is in the processor's cache."""

    def __init__(self) -> None:
        self._digests: list[Digests] = [np.zeros(0, np.uint64)]
        # The last payload may go on in later blocks: what is left of it, from the next one's start.
        self._hasher, self._start, self._end = xxhash.xxh3_64(), 0, 0

    def add(self, block: memoryview, offsets: Ints, heads: Heads) -> None:
        if self._end > 0:
            self._hasher.update(block[max(self._start, 0) : self._end])
            self._digests[-1][-1] = self._hasher.intdigest()
        if len(offsets):
            starts = offsets + HEAD.itemsize + heads[:, FLAG].astype(np.int64) * 4
            ends = offsets + FRAME_BYTES + (heads[:, LENGTH] & LENGTH_MASK)
            self._digests.append(digests_of(block, starts, ends))
            self._start, self._end = int(starts[-1]), int(ends[-1])
            self._hasher = xxhash.xxh3_64(block[self._start : self._end])
        self._start, self._end = self._start - len(block), self._end - len(block)

    def finish(self, path: Path, offset: int) -> Digests:
        """All digests, after reading what the last payload has from ``offset`` on."""
        for chunk in chunks_of(path, offset, self._end):
            self.add(chunk, np.zeros(0, np.int64), np.zeros(0, np.uint32))
        return np.concatenate(self._digests)
