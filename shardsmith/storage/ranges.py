"""Read many ranges of a large file. Near ones share a read."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, views_of, windows
from shardsmith.core.errors import DataError
from shardsmith.storage.containers import Container
from shardsmith.storage.identity import changed, require_signature

# Reading over a gap this small costs less than another call, let alone a seek.
_NEAR_BYTES = 16 * 2**10
_READ_BYTES = 2**20
_LOADED_BYTES = 2**22


class Loaded(NamedTuple):
    """Some ranges, by where they lie in a buffer."""

    view: memoryview
    starts: Ints
    stops: Ints

    def copies(self) -> Iterator[bytes]:
        return map(memoryview.tobytes, views_of(*self))


def read_ranges(container: Container, offsets: Ints, sizes: Ints) -> Iterator[Loaded]:
    """Ranges in ascending order, a few megabytes at a time."""
    starts = offsets.astype(np.int64)
    stops = starts + sizes
    is_far = starts[1:] - stops[:-1] > _NEAR_BYTES
    is_far |= starts[1:] // _READ_BYTES != starts[:-1] // _READ_BYTES
    cuts = np.concatenate([[0], is_far.nonzero()[0] + 1, [len(starts)]])
    bases = starts[cuts[:-1]]
    lengths = np.maximum.reduceat(stops, cuts[:-1]) - bases
    with _opened(container) as descriptor:
        for low, high in windows(lengths, _LOADED_BYTES):
            places = boundaries(lengths[low:high])
            view = np.empty(places[-1], np.uint8).data
            if not _fill(view, places, descriptor, bases[low:high]):
                raise changed(container.path)
            rows = slice(cuts[low], cuts[high])
            shifts = np.repeat(places[:-1] - bases[low:high], np.diff(cuts[low : high + 1]))
            yield Loaded(view, starts[rows] + shifts, stops[rows] + shifts)


def _fill(view: memoryview, places: Ints, descriptor: int, offsets: Ints) -> bool:
    """Between each two ``places``, from one of ``offsets``. False if the file ends too soon."""
    read = functools.partial(os.preadv, descriptor)
    starts, stops = places[:-1], places[1:]
    while len(starts):  # a read may be short
        buffers = zip(views_of(view, starts, stops), strict=True)
        counts = np.fromiter(map(read, buffers, offsets.tolist()), np.int64, len(starts))
        if not (is_short := counts < stops - starts).any():
            break
        if not counts[is_short].all():
            return False
        starts, stops, offsets = (
            each[is_short] for each in (starts + counts, stops, offsets + counts)
        )
    return True


@contextlib.contextmanager
def _opened(container: Container) -> Iterator[int]:
    """A descriptor of the file, which must be as it was indexed when the reading ends."""
    try:
        with container.path.open("rb", buffering=0) as file:
            yield file.fileno()
            require_signature(container.path, container.signature, file.fileno())
    except FileNotFoundError:
        raise changed(container.path) from None
    except OSError as error:
        raise DataError(f"cannot be read ({error.strerror}). Mend it.") from None
