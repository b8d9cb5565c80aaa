"""Walk a TFRecord shard many records at a time, checking both CRCs of each."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from fastcrc.crc32 import iscsi as crc32c
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from shardsmith.core.arrays import Ints, views_of
from shardsmith.core.errors import DataError
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.codec import HEAD_BYTES, OVERHEAD_BYTES
from shardsmith.formats.tfrecord.example import IMAGE_KEY, LABEL_KEY
from shardsmith.formats.tfrecord.glance import Glance, Marks, Spans, glance
from shardsmith.storage.windows import Window

_AGAIN = "Copy the file again."
_RECORDS_AT_MOST = 4096
_GLANCED_FROM = 8
# Stays in the processor's cache from one checksum to the next.
_STEP_BYTES = 2**19


@dataclass(frozen=True)
class Keys:
    """Where an Example may hold its image and its label: the first key that it has counts."""

    image: tuple[str, ...] = (IMAGE_KEY, "image")
    label: tuple[str, ...] = (LABEL_KEY, "label")

    @classmethod
    def of(cls, image: str | None, label: str | None) -> "Keys":
        return cls((image,) if image else cls.image, (label,) if label else cls.label)


class Located(NamedTuple):
    """A record and its place in the uncompressed stream, or what is wrong at that place."""

    number: int
    offset: int
    data: bytes
    fault: str | None = None

    @property
    def place(self) -> str:
        return f"record {self.number} at offset {self.offset}"


@dataclass(frozen=True)
class Run:
    """Consecutive records, from ``number`` at ``offset``. Valid until the next is asked for.

    A usual record is sound, and plainly has one image and one label. Only for those do
    ``labels`` and ``contents``, the XXH3-64 of the images, mean anything.
    """

    number: int
    offset: int
    view: memoryview
    bounds: Ints
    seen: Glance
    is_sound: Marks
    is_usual: Marks
    labels: Ints
    contents: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.labels)

    def located(self, row: int) -> Located:
        start, stop = self.bounds[row : row + 2].tolist()
        fault = None if self.is_sound[row] else f"{tfrecord.BAD_DATA_CRC} {_AGAIN}"
        data = bytes(self.view[start + HEAD_BYTES : stop - 4])
        return Located(self.number + row, self.offset + start, data, fault)


def runs_of(window: Window, keys: Keys, wants_contents: bool = False) -> Iterator[Run | Located]:
    """All records. Where the framing is lost, a `Located` comes last and says so."""
    number = offset = 0
    view = memoryview(b"")
    try:
        while True:
            bounds = tfrecord.record_bounds(view, _RECORDS_AT_MOST)
            if end := int(bounds[-1]):
                yield _checked(window, number, offset, view[:end], bounds, keys, wants_contents)
                number, offset, view = number + len(bounds) - 1, offset + end, view[end:]
                continue
            needed = tfrecord.framed_size(view) if len(view) >= HEAD_BYTES else HEAD_BYTES
            if len(view := window.at(offset, needed)) < needed:
                break
        if window.fault:
            raise window.fault
        if view:
            raise tfrecord.cut_short(tfrecord.framed_size(view) - OVERHEAD_BYTES)
    except DataError as error:
        yield Located(number, offset, b"", f"{error} Nothing after it can be read. {_AGAIN}")


def located_records(window: Window) -> Iterator[Located]:
    """The same, one by one."""
    for run in runs_of(window, Keys()):
        yield from map(run.located, range(len(run))) if isinstance(run, Run) else [run]


def _checked(
    window: Window,
    number: int,
    offset: int,
    view: memoryview,
    bounds: Ints,
    keys: Keys,
    wants_contents: bool,
) -> Run:
    if number + len(bounds) <= _GLANCED_FROM:  # most likely all of a tiny shard
        seen = Glance.blind(view, len(bounds) - 1)
    else:
        seen = glance(view, bounds[:-1] + HEAD_BYTES, bounds[1:] - 4)
    images, (has_label, labels) = seen.only_bytes(keys.image), seen.only_integer(keys.label)
    crcs, contents = _checksums(window, view, bounds, images if wants_contents else None)
    is_sound = tfrecord.state_crcs(view, bounds[1:], crcs)
    is_usual = is_sound & images.is_found & has_label
    digests = np.array(contents, np.uint64) if wants_contents else np.zeros(len(labels), np.uint64)
    return Run(number, offset, view, bounds, seen, is_sound, is_usual, labels, digests)


def _checksums(
    window: Window, view: memoryview, bounds: Ints, images: Spans | None
) -> tuple[list[int], list[int]]:
    """Each record's CRC and each image's digest, in the one pass that also hashes the file."""
    data = list(views_of(view, bounds[:-1] + HEAD_BYTES, bounds[1:] - 4))
    held = list(views_of(view, images.start, images.stop)) if images else []
    cuts = [0, *(np.flatnonzero(np.diff(bounds[:-1] // _STEP_BYTES)) + 1).tolist(), len(data)]
    edges = bounds.tolist()
    crcs: list[int] = []
    contents: list[int] = []
    for first, stop in itertools.pairwise(cuts):
        window.leave(view[edges[first] : edges[stop]])
        crcs += map(crc32c, data[first:stop])
        contents += map(xxh3_64_intdigest, held[first:stop])
    return crcs, contents
