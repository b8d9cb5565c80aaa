"""Gather the first words of every record of a .rec into columns."""

from typing import Any

import numpy as np

from shardsmith.core.arrays import Ints
from shardsmith.core.blocks import Blocks
from shardsmith.core.hashing import Hasher
from shardsmith.core.parallel import tick
from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.recordio.codec import HEADER_BYTES, LENGTH_BITS, MAGIC
from shardsmith.formats.recordio.walk import (
    FIRST_LABEL,
    FLAG,
    HEAD_WORDS,
    ID,
    LABEL,
    LENGTH,
    Heads,
    heads_at,
    search_heads,
)

_ROWS_AT_ONCE = 2**14
_TICK_BYTES = 2**26


def read_heads(blocks: Blocks, hasher: Hasher | None, offsets: Ints | None) -> dict[str, Any]:
    """The heads at these offsets or, with none, wherever a record begins."""
    table = _Table(has_index=offsets is not None)
    walk = (
        search_heads(blocks, hasher, range(blocks.size))
        if offsets is None
        else heads_at(blocks, hasher, offsets)
    )
    for start, block, places, heads in walk:
        if offsets is None:
            is_start = heads[:, LENGTH] >> LENGTH_BITS <= recordio.FIRST
            table.add(heads[is_start], start + places[is_start])
        else:
            table.add(heads, None)
        if start % _TICK_BYTES + len(block) >= _TICK_BYTES:
            tick(_TICK_BYTES)
    return table.columns()


class _Table:
    """Boils heads down to a few narrow columns as they come."""

    def __init__(self, has_index: bool) -> None:
        self._has_index = has_index
        self._heads: list[Heads] = []
        self._waiting = 0
        self._columns: dict[str, list[Any]] = {} if has_index else {"offset": []}

    def add(self, heads: Heads, offsets: Ints | None) -> None:
        self._heads.append(heads)
        self._waiting += len(heads)
        if offsets is not None:
            self._columns["offset"].append(offsets)
        if self._waiting >= _ROWS_AT_ONCE:
            self._boil()

    def columns(self) -> dict[str, Any]:
        self._boil()
        return {name: np.concatenate(self._columns.pop(name)) for name in list(self._columns)}

    def _boil(self) -> None:
        heads = np.concatenate([np.zeros((0, HEAD_WORDS), "<u4"), *self._heads])
        self._heads, self._waiting = [], 0
        word, flag = heads[:, LENGTH].copy(), heads[:, FLAG]
        payload = (word & recordio.LENGTH_MASK) - (HEADER_BYTES + 4 * flag.astype(np.int64))
        columns = {
            "is_start": (heads[:, 0] == MAGIC) & (word >> LENGTH_BITS <= recordio.FIRST),
            "word": word,
            "flag": np.minimum(flag, 255).astype(np.uint8),
            "label": np.where(flag > 0, heads[:, FIRST_LABEL], heads[:, LABEL]).view("<f4"),
            "has_header": payload >= 0,
            "has_payload": payload > 0,
        }
        if not self._has_index:
            columns["id"] = heads[:, ID : ID + 2].copy().view("<u8")[:, 0]
        for name, column in columns.items():
            self._columns.setdefault(name, []).append(column)
