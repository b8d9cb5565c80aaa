"""Once a part's records are encoded, settle which file each goes to."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError
from shardsmith.engine.plan import Part
from shardsmith.engine.receipts import Encoded
from shardsmith.engine.shard import Extent, Hashed, Shard
from shardsmith.engine.sink import Sink


def settle(
    sink: Sink,
    part: Part,
    encoded: Sequence[Encoded],
    segments: Path,
    rows: Ints,
    labels: Ints | None,
    is_complete: bool,
) -> Iterator[Shard]:
    """``rows`` and ``labels`` are those of the records that were not skipped, if any were."""
    pieces = [each for each in encoded if len(each.sizes)]
    sizes = np.concatenate([np.zeros(0, np.int32), *(each.sizes for each in pieces)])
    piece_starts = boundaries([each.length for each in pieces])
    segment_bytes: Counter[str] = Counter()
    for each in pieces:
        segment_bytes[each.segment] += each.length
    digests = {(each.segment, each.offset, each.length): each.with_tail for each in pieces}
    cuts = _cut(sink, part, sizes)
    high = 0
    for number, (first, stop) in enumerate(itertools.pairwise(map(int, cuts))):
        low, high = high, high + int(sizes[first:stop].sum())
        extents = _extents(pieces, piece_starts, segments, low, high)
        owns_file = (
            len(extents) == 1
            and extents[0].offset == sink.head_bytes
            and extents[0].length == segment_bytes[extents[0].path.name]
        )
        digest = digests.get((extents[0].path.name, 0, high - low)) if owns_file else None
        yield Shard(
            part,
            number,
            count=len(cuts) - 1,
            extents=extents,
            sizes=sizes[first:stop],
            labels=None if labels is None else labels[first:stop],
            rows=rows[first:stop],
            owns_file=owns_file,
            is_as_planned=is_complete and first == 0,
            hashed=Hashed(sink.tail, digest) if digest else None,
        )


def _cut(sink: Sink, part: Part, sizes: Ints) -> Ints:
    """The boundaries of the files."""
    if not len(sizes):
        return np.zeros(2 if sink.keeps_empty else 1, np.int64)
    if sink.max_bytes is None:
        return sink.cut_by_count(len(sizes))
    room = sink.max_bytes - sink.head_bytes - len(sink.tail)
    if int(sizes.max()) > room:
        needed = int(sizes.max()) + sink.max_bytes - room
        raise DataError(
            f"{part.stem}: one record needs a file of {needed:,} bytes, "
            f"but max_bytes is {sink.max_bytes:,}. Raise it."
        )
    return sink.cut_by_bytes(sizes)


def _extents(
    pieces: Sequence[Encoded], starts: Ints, segments: Path, low: int, high: int
) -> list[Extent]:
    """Where bytes ``low`` to ``high`` of the part lie. Adjoining ranges become one."""
    extents: list[Extent] = []
    first, stop = int(np.searchsorted(starts, low, "right")) - 1, int(np.searchsorted(starts, high))
    for n in range(first, stop):
        skip = max(low - int(starts[n]), 0)
        length = min(high, int(starts[n + 1])) - int(starts[n]) - skip
        extent = Extent(segments / pieces[n].segment, pieces[n].offset + skip, length)
        last = extents[-1] if extents else None
        if last and (last.path, last.offset + last.length) == (extent.path, extent.offset):
            extents[-1] = Extent(last.path, last.offset, last.length + length)
        else:
            extents.append(extent)
    return extents
