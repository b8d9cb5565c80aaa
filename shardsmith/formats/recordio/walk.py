"""Go through a .rec a block at a time, picking out the first words of each record."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints, items_at
from shardsmith.core.blocks import Blocks
from shardsmith.core.hashing import Hasher
from shardsmith.formats.recordio.codec import MAGIC

# The places of the words that follow the magic word. An id takes two.
LENGTH, FLAG, LABEL, ID, ID2, FIRST_LABEL, SECOND_LABEL = 1, 2, 3, 4, 6, 8, 9
HEAD_WORDS = 10

Heads = NDArray[np.uint32]

_HEAD_BYTES = 4 * HEAD_WORDS
# Small enough to be hashed and searched from the processor's cache.
_BLOCK_BYTES = 2**19
_BLOCKS_IF_UNREAD = 16


class Block(NamedTuple):
    """Bytes from ``start``, valid until the next block, and the head at each of ``places``."""

    start: int
    content: memoryview
    places: Ints
    heads: Heads


def heads_at(blocks: Blocks, hasher: Hasher | None, offsets: Ints) -> Iterator[Block]:
    """Whatever lies at these ascending multiples of 4."""
    step = _BLOCK_BYTES * (1 if hasher else _BLOCKS_IF_UNREAD)
    starts = range(0, blocks.size, step)
    cuts = np.searchsorted(offsets, [*starts, blocks.size]).tolist()
    for number, start in enumerate(starts):
        content, padded = _block(blocks, hasher, start, min(step, blocks.size - start))
        places = offsets[cuts[number] : cuts[number + 1]] - start
        if not hasher:
            _fetch_ahead(padded, places >> 2)
        yield Block(start, content, places, _heads(padded, places))


def search_heads(blocks: Blocks, hasher: Hasher | None, span: range) -> Iterator[Block]:
    """Writers let no aligned magic word into the data, so each one begins a part."""
    is_magic, magic = np.zeros(_BLOCK_BYTES // 4, bool), np.uint32(MAGIC)
    for start in span[::_BLOCK_BYTES]:
        content, padded = _block(blocks, hasher, start, min(_BLOCK_BYTES, span.stop - start))
        words = np.frombuffer(content, "<u4", len(content) // 4)
        places = 4 * np.equal(words, magic, out=is_magic[: len(words)]).nonzero()[0]
        yield Block(start, content, places, _heads(padded, places))


def _block(
    blocks: Blocks, hasher: Hasher | None, start: int, length: int
) -> tuple[memoryview, memoryview]:
    """The block, and the same with what follows it, since a head may cross its end."""
    padded = blocks.at(start, length + _HEAD_BYTES)
    if hasher:
        hasher.update(padded[:length])
    if len(padded) < length + _HEAD_BYTES:
        padded = memoryview(bytes(padded).ljust(length + _HEAD_BYTES, b"\0"))
    return padded[:length], padded


def _fetch_ahead(padded: memoryview, words: Ints) -> None:
    """Single words come from memory many at a time, where `_heads` would wait for each in turn."""
    every_word = np.frombuffer(padded, "<u4", len(padded) // 4)
    every_word.take(words)
    every_word[HEAD_WORDS - 1 :].take(words)


def _heads(padded: memoryview, places: Ints) -> Heads:
    # As one item each, heads are gathered three times as fast as rows of words.
    return items_at(padded, places, f"V{_HEAD_BYTES}").view("<u4").reshape(-1, HEAD_WORDS)
