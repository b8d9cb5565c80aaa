"""One pass over a .rec, without its index: every head, and a digest of every payload.

Writers let no aligned magic word into the data, so each one begins a part. A walk by those
words goes on past damage, and cannot be misled by the index that it is to judge.
"""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.checks.scans.buffers import BLOCK_BYTES
from shardsmith.checks.scans.result import Digests, Request, digests_of
from shardsmith.core.arrays import Ints
from shardsmith.core.hashing import chunks_of, open_sequential, read_buffer
from shardsmith.core.parallel import tick
from shardsmith.formats.recordio import FIRST, FRAME_BYTES, HEAD, LENGTH_BITS, LENGTH_MASK, MAGIC

_BLOCK_BYTES = BLOCK_BYTES
_BLOCKS_IN_A_STRETCH = 64
# The places of a record's first words.
_LENGTH, _FLAG, _LABEL, _ID, _ID2, _FIRST_LABEL, _SECOND_LABEL = 1, 2, 3, 4, 6, 8, 9
_HEAD_WORDS = 10

Words = NDArray[np.uint32]
Columns = dict[str, NDArray[Any]]


def read_heads(path: Path, request: Request) -> tuple[Columns, int, str]:
    """The columns of `_narrowed` and perhaps "content"; and the file's size and digest.

    Only a manifest has a use for the digest. Without one, threads can share the file.
    """
    size, hasher = path.stat().st_size, xxhash.xxh3_128() if request.is_ours else None
    step, stretches = _BLOCKS_IN_A_STRETCH * _BLOCK_BYTES, []
    spans = [range(at, min(at + step, size), _BLOCK_BYTES) for at in range(0, size or 1, step)]
    read = functools.partial(_stretch, path, hasher, request.wants_contents)
    with ThreadPoolExecutor(request.threads) as threads:
        for stretch in (map if hasher or request.threads == 1 else threads.map)(read, spans):
            stretches.append(stretch)
            tick(step)
    columns = {name: np.concatenate([s.pop(name) for s in stretches]) for name in [*stretches[0]]}
    if not (is_start := columns["word"] >> LENGTH_BITS <= FIRST).all():
        columns = {name: column[is_start] for name, column in columns.items()}
    return columns, size, hasher.hexdigest() if hasher else ""


def _stretch(
    path: Path, hasher: xxhash.xxh3_128 | None, wants_contents: bool, starts: range
) -> Columns:
    """The records that begin in the blocks at ``starts``."""
    offsets: list[Ints] = [np.zeros(0, np.int64)]
    payloads, heads = _Payloads(), [np.zeros((0, _HEAD_WORDS), "<u4")]
    for start, block, places, found in _blocks(path, starts):
        if hasher:
            hasher.update(block)
        if wants_contents:
            payloads.add(block, places, found)
        offsets.append(start + places)
        heads.append(found)
    columns = _narrowed(np.concatenate(offsets), np.concatenate(heads))
    return columns | {"content": payloads.finish(path, starts.stop)} if wants_contents else columns


def _blocks(path: Path, starts: range) -> Iterator[tuple[int, memoryview, Ints, Words]]:
    """Each block's start and bytes, the offsets in it of magic words, and the head at each."""
    view = read_buffer(_BLOCK_BYTES + 4 * _HEAD_WORDS)  # a head may cross a block's end
    words = np.frombuffer(view, "<u4")[:-_HEAD_WORDS]
    # As one item each, heads are gathered three times as fast as rows of words.
    heads: NDArray[np.void] = np.ndarray(len(words), f"V{4 * _HEAD_WORDS}", view, strides=(4,))
    is_magic, magic = np.zeros(len(words), bool), np.uint32(MAGIC)
    with open_sequential(path) as file:
        for start in starts:
            file.seek(start)
            held = 0
            while held < len(view) and (more := file.readinto(view[held:])):
                held += more
            view[held:] = bytes(len(view) - held)
            places = np.equal(words, magic, out=is_magic).nonzero()[0]
            found = heads[places].view("<u4").reshape(-1, _HEAD_WORDS)
            yield start, view[: min(held, _BLOCK_BYTES)], 4 * places, found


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
        self._digests: list[Digests] = [np.zeros(0, np.uint64)]
        # The last payload may go on in later blocks: what is left of it, from the next one's start.
        self._hasher, self._start, self._end = xxhash.xxh3_64(), 0, 0

    def add(self, block: memoryview, offsets: Ints, heads: Words) -> None:
        if self._end > 0:
            self._hasher.update(block[max(self._start, 0) : self._end])
            self._digests[-1][-1] = self._hasher.intdigest()
        if len(offsets):
            starts = (offsets + HEAD.itemsize + heads[:, _FLAG].astype(np.int64) * 4).tolist()
            ends = (offsets + FRAME_BYTES + (heads[:, _LENGTH] & LENGTH_MASK)).tolist()
            self._digests.append(digests_of(block, starts, ends))
            self._start, self._end = starts[-1], ends[-1]
            self._hasher = xxhash.xxh3_64(block[self._start : self._end])
        self._start, self._end = self._start - len(block), self._end - len(block)

    def finish(self, path: Path, offset: int) -> Digests:
        """All digests, after reading what the last payload has from ``offset`` on."""
        for chunk in chunks_of(path, offset, self._end):
            self.add(chunk, np.zeros(0, np.int64), np.zeros(0, np.uint32))
        return np.concatenate(self._digests)
