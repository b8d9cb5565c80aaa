"""Gather the first words of every record of a .rec into columns, a block at a time."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardsmith.core.arrays import Ints
from shardsmith.core.hashing import open_sequential, read_buffer
from shardsmith.core.parallel import tick
from shardsmith.formats import recordio
from shardsmith.formats.recordio import HEADER_BYTES, LENGTH_BITS, MAGIC

_BLOCK_BYTES = 2**20
_BLOCKS_PER_TICK = 64
# A record's first words: magic, length, flag, label, id (two), id2 (two), first of several labels.
_MAGIC, _LENGTH, _FLAG, _LABEL, _ID, _FIRST_LABEL, _HEAD_WORDS = 0, 1, 2, 3, 4, 8, 9
_ROWS_AT_ONCE = 2**16


def read_heads(path: Path, size: int, offsets: Ints | None) -> tuple[dict[str, Any], str]:
    """The heads at these offsets or, with none, wherever a record begins. And the file's digest."""
    block = read_buffer(_BLOCK_BYTES + 4 * _HEAD_WORDS)  # a head may cross a block's end
    words = np.frombuffer(block, "<u4")
    heads = np.lib.stride_tricks.sliding_window_view(words, _HEAD_WORDS)
    starts = range(0, size, _BLOCK_BYTES)
    cuts = [] if offsets is None else np.searchsorted(offsets, [*starts, size]).tolist()
    hasher, table = xxhash.xxh3_128(), _Table(has_index=offsets is not None)
    with open_sequential(path) as file:
        for number, start in enumerate(starts):
            file.seek(start)
            count = _fill(block, file)
            hasher.update(block[: min(count, _BLOCK_BYTES)])
            if offsets is None:
                # Writers let no aligned magic word into the data, so each one begins a part.
                places = np.flatnonzero(words[:-_HEAD_WORDS] == MAGIC)
                places = places[words[places + _LENGTH] >> LENGTH_BITS <= recordio.FIRST]
            else:
                places = (offsets[cuts[number] : cuts[number + 1]] - start) >> 2
            table.add(heads[places], start, places)
            if number % _BLOCKS_PER_TICK == _BLOCKS_PER_TICK - 1:
                tick(_BLOCKS_PER_TICK * _BLOCK_BYTES)
    return table.columns(), hasher.hexdigest()


def _fill(block: memoryview, file: io.RawIOBase) -> int:
    """Read as much as fits, and zero the rest. Returns how much was read."""
    count = 0
    while count < len(block) and (more := file.readinto(block[count:])):
        count += more
    block[count:] = bytes(len(block) - count)
    return count


class _Table:
    """Boils heads down to a few narrow columns as they come."""

    def __init__(self, has_index: bool) -> None:
        self._has_index = has_index
        self._heads: list[NDArray[np.uint32]] = []
        self._waiting = 0
        self._columns: dict[str, list[Any]] = {} if has_index else {"offset": []}

    def add(self, heads: NDArray[np.uint32], start: int, places: Ints) -> None:
        self._heads.append(heads)
        self._waiting += len(heads)
        if not self._has_index:
            self._columns["offset"].append(start + 4 * places)
        if self._waiting >= _ROWS_AT_ONCE:
            self._boil()

    def columns(self) -> dict[str, Any]:
        self._boil()
        return {name: np.concatenate(self._columns.pop(name)) for name in list(self._columns)}

    def _boil(self) -> None:
        heads = np.concatenate([np.zeros((0, _HEAD_WORDS), "<u4"), *self._heads])
        self._heads, self._waiting = [], 0
        word, flag = heads[:, _LENGTH].copy(), heads[:, _FLAG]
        payload = (word & recordio.LENGTH_MASK) - (HEADER_BYTES + 4 * flag.astype(np.int64))
        columns = {
            "is_start": (heads[:, _MAGIC] == MAGIC) & (word >> LENGTH_BITS <= recordio.FIRST),
            "word": word,
            "flag": np.minimum(flag, 255).astype(np.uint8),
            "label": np.where(flag > 0, heads[:, _FIRST_LABEL], heads[:, _LABEL]).view("<f4"),
            "has_header": payload >= 0,
            "has_payload": payload > 0,
        }
        if not self._has_index:
            columns["id"] = heads[:, _ID : _ID + 2].copy().view("<u8")[:, 0]
        for name, column in columns.items():
            self._columns.setdefault(name, []).append(column)
