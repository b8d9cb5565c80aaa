"""One pass over a .rec, without its index: every head, and a digest of every payload.

Writers let no aligned magic word into the data, so each one begins a part. A walk by those
words goes on past damage, and cannot be misled by the index that it is to judge.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.checks.scans.result import Digests, digests_of
from shardsmith.core.arrays import Ints
from shardsmith.core.parallel import tick
from shardsmith.formats.recordio import FIRST, FRAME_BYTES, HEAD, LENGTH_BITS, LENGTH_MASK, MAGIC

_BLOCK_BYTES = 2**19
_BLOCKS_AT_ONCE = 128
_LENGTH, _FLAG, _LABEL, _ID, _ID2, _FIRST_LABEL, _SECOND_LABEL, _HEAD_WORDS = (
    1,
    2,
    3,
    4,
    6,
    8,
    9,
    10,
)

Words = NDArray[np.uint32]
Columns = dict[str, NDArray[Any]]


def read_heads(path: Path, wants_contents: bool) -> tuple[Columns, int, str]:
    """The columns of `_narrowed` and perhaps "content"; and the file's size and digest."""
    hasher, payloads, size = xxhash.xxh3_128(), _Payloads(), 0
    stretches: list[Columns] = []
    blocks = _blocks(path)
    while True:
        offsets, heads = [], []
        for block, places, found in itertools.islice(blocks, _BLOCKS_AT_ONCE):
            hasher.update(block)
            if wants_contents:
                payloads.add(block, 4 * places, found)
            offsets.append(size + 4 * places)
            heads.append(found)
            size += len(block)
        if not heads:
            break
        stretches.append(_narrowed(np.concatenate(offsets), np.concatenate(heads)))
        tick(len(heads) * _BLOCK_BYTES)
    columns = {name: np.concatenate([s.pop(name) for s in stretches]) for name in [*stretches[0]]}
    if wants_contents:
        columns["content"] = np.concatenate(payloads.digests)
    if not (is_start := columns["word"] >> LENGTH_BITS <= FIRST).all():
        columns = {name: column[is_start] for name, column in columns.items()}
    return columns, size, hasher.hexdigest()


def _blocks(path: Path) -> Iterator[tuple[memoryview, Ints, Words]]:
    """Each block, the places of its magic words, and the words that follow each."""
    words = np.zeros(_BLOCK_BYTES // 4 + _HEAD_WORDS, "<u4")  # a head may cross a block's end
    view, searched = words.data.cast("B"), words[:-_HEAD_WORDS]
    heads = np.lib.stride_tricks.sliding_window_view(words, _HEAD_WORDS)
    is_magic, held = np.zeros(len(searched), bool), 0
    with path.open("rb", buffering=0) as file:
        while True:
            while held < len(view) and (more := file.readinto(view[held:])):
                held += more
            view[held:] = bytes(len(view) - held)
            places = np.equal(searched, np.uint32(MAGIC), out=is_magic).nonzero()[0]
            yield view[: min(held, _BLOCK_BYTES)], places, heads[places]
            if (held := held - _BLOCK_BYTES) <= 0:
                return
            view[:held] = view[_BLOCK_BYTES : _BLOCK_BYTES + held]


def _narrowed(offsets: Ints, heads: Words) -> Columns:
    flag = heads[:, _FLAG].copy()
    return {
        "offset": offsets,
        "word": heads[:, _LENGTH].copy(),
        "flag": flag,
        "label": np.where(flag > 0, heads[:, _FIRST_LABEL], heads[:, _LABEL]).view("<f4"),
        "second": heads[:, _SECOND_LABEL].copy().view("<f4"),
        "id": heads[:, _ID] | heads[:, _ID + 1].astype(np.uint64) << np.uint64(32),
        # Fields that shardsmith always leaves at zero.
        "has_stray": (heads[:, _ID2] | heads[:, _ID2 + 1] | heads[:, _LABEL] * (flag > 0)) != 0,
    }


class _Payloads:
    """Hashes each payload while its block is in the processor's cache."""

    def __init__(self) -> None:
        self.digests: list[Digests] = [np.zeros(0, np.uint64)]
        # The last payload may go on in later blocks: what is left of it, from the next one's start.
        self._hasher, self._start, self._end = xxhash.xxh3_64(), 0, 0

    def add(self, block: memoryview, offsets: Ints, heads: Words) -> None:
        if self._end > 0:
            self._hasher.update(block[max(self._start, 0) : self._end])
            self.digests[-1][-1] = self._hasher.intdigest()
        if len(offsets):
            starts = (offsets + HEAD.itemsize + heads[:, _FLAG].astype(np.int64) * 4).tolist()
            ends = (offsets + FRAME_BYTES + (heads[:, _LENGTH] & LENGTH_MASK)).tolist()
            self.digests.append(digests_of(block, starts, ends))
            self._start, self._end = starts[-1], ends[-1]
            self._hasher = xxhash.xxh3_64(block[self._start : self._end])
        self._start, self._end = self._start - len(block), self._end - len(block)
