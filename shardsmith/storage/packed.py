"""A store whose records are byte ranges of large files. Near ones share a read."""

import contextlib
import dataclasses
import functools
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shardsmith.core.arrays import Ints, boundaries, views_of, windows
from shardsmith.core.errors import DataError
from shardsmith.core.hashing import code_digest, digest, file_digest
from shardsmith.core.index import Fingerprint, Origins
from shardsmith.core.parallel import Pool
from shardsmith.storage.containers import Container
from shardsmith.storage.identity import changed, fingerprint, require_signature

# From records in a buffer, by their starts and stops, to their payloads'. None if any is unusual.
Locate = Callable[[memoryview, Ints, Ints], tuple[Ints, Ints] | None]

_LOCATED_FROM = 8
# Reading over a gap this small costs less than another call, let alone a seek.
_NEAR_BYTES = 16 * 2**10
_READ_BYTES = 2**20
_LOADED_BYTES = 2**22


class _Loaded(NamedTuple):
    """Some ranges, by where they lie in a buffer."""

    view: memoryview
    starts: Ints
    stops: Ints

    def copies(self) -> Iterator[bytes]:
        return map(memoryview.tobytes, views_of(*self))


@dataclass(frozen=True)
class PackedFiles:
    """Row i is ``sizes[i]`` bytes at ``offset[i]`` of ``files[file[i]]``, through ``extract``.

    ``position`` is what people call a record there: its RecordIO key, or else its number.
    A file that no row lies in, such as an index, still counts toward the fingerprint.
    ``locate`` is a shortcut that gives what ``extract`` would, for many records at once.
    """

    files: tuple[Container, ...]
    file: Ints
    offset: Ints
    sizes: Ints
    position: Ints
    extract: Callable[[bytes], Any] | None = None
    locate: Locate | None = None

    @classmethod
    def joined(cls, stores: Sequence["PackedFiles"]) -> "PackedFiles":
        """Stores of one format, end to end."""
        firsts = boundaries([len(store.files) for store in stores])[:-1].tolist()
        renumbered = [s.file.astype(np.int32) + n for s, n in zip(stores, firsts, strict=True)]
        return cls(
            tuple(file for store in stores for file in store.files),
            np.concatenate(renumbered),
            np.concatenate([store.offset for store in stores]),
            np.concatenate([store.sizes for store in stores]),
            np.concatenate([store.position for store in stores]),
            stores[0].extract,
            stores[0].locate,
        )

    @classmethod
    def regular(cls, file: Container, count: int, first: int, size: int) -> "PackedFiles":
        """Records of one size, back to back from the offset ``first``."""
        numbers = np.arange(count)
        return cls(
            (file,),
            np.zeros(count, np.uint8),
            first + size * numbers,
            np.full(count, size),
            numbers,
        )

    @property
    def has_exact_sizes(self) -> bool:
        return self.extract is None

    def take(self, rows: Ints) -> "PackedFiles":
        used, file = np.unique(self.file[rows], return_inverse=True)
        files = tuple(self.files[number] for number in used.tolist())
        columns = (self.offset[rows], self.sizes[rows], self.position[rows])
        return PackedFiles(files, file, *columns, self.extract, self.locate)

    def read(self) -> list[Any]:
        order = np.lexsort((self.offset, self.file))
        cuts = np.flatnonzero(np.diff(self.file[order])) + 1
        in_source_order: list[Any] = []
        for rows in np.split(order, cuts) if len(order) else []:
            container = self.files[self.file[rows[0]]]
            try:
                for loaded in _read_ranges(container, self.offset[rows], self.sizes[rows]):
                    in_source_order.extend(self._payloads(loaded))
            except DataError as error:
                container.require_unchanged()
                position = self.position[order[len(in_source_order)]]
                raise DataError(f"{container.path}, record {position}: {error}") from None
        return list(map(in_source_order.__getitem__, np.argsort(order).tolist()))

    def _payloads(self, loaded: _Loaded) -> Iterable[Any]:
        if self.extract:
            are_many = len(loaded.starts) >= _LOCATED_FROM
            if not (self.locate and are_many and (inner := self.locate(*loaded))):
                return map(self.extract, loaded.copies())
            loaded = _Loaded(loaded.view, *inner)
        return loaded.copies()

    def name(self, row: int) -> str:
        return f"{self.files[self.file[row]].name}, record {self.position[row]}"

    def paths(self) -> Iterator[Path]:
        return (file.path for file in self.files)

    def origins(self) -> Origins:
        return Origins([file.name for file in self.files], self.file, self.position)

    def fingerprint(self, rows: Ints, pool: Pool) -> Fingerprint:
        return fingerprint((f.name, f.size, bytes.fromhex(f.xxh3_128)) for f in self.files)

    def seekable(self, scratch: Path, pool: Pool) -> "PackedFiles":
        if not (lengths := self._unpacked_lengths()):
            return self
        scratch.mkdir(parents=True, exist_ok=True)
        tasks = [(self.files[n], scratch.absolute() / str(n), end) for n, end in lengths.items()]
        copies = iter(list(pool.map(_unpack, tasks, [f.size for f, *_ in tasks], "unpacking")))
        files = tuple(next(copies) if file.unpack else file for file in self.files)
        return dataclasses.replace(self, files=files)

    @property
    def unpacked_bytes(self) -> int:
        return sum(self._unpacked_lengths().values())

    def _unpacked_lengths(self) -> dict[int, int]:
        """How far the rows reach in each file that cannot seek, by its number."""
        numbers = [number for number, file in enumerate(self.files) if file.unpack]
        ends = np.zeros(len(self.files), np.int64)
        if numbers:
            np.maximum.at(ends, self.file, self.offset.astype(np.int64) + self.sizes)
        return {number: int(ends[number]) for number in numbers}

    def require_unchanged(self, rows: Ints) -> None:
        for file in self.files:
            file.require_unchanged()


def _unpack(task: tuple[Container, Path, int]) -> Container:
    """Unpack a file, unless an earlier run's copy is whole: hashing is quicker than inflating."""
    file, target, length = task
    assert file.unpack
    marker = target.with_suffix(".done")

    def proof() -> bytes:
        how = digest(pickle.dumps(file.unpack))  # such as which column of a table
        return f"{code_digest()} {how} {file.xxh3_128} {length} {file_digest(target)}".encode()

    if not (marker.exists() and target.exists() and marker.read_bytes() == proof()):
        marker.unlink(missing_ok=True)
        file.unpack(file.path, target)
        file.require_unchanged()
        marker.write_bytes(proof())
    return Container.at(target, file.name)


def _read_ranges(container: Container, offsets: Ints, sizes: Ints) -> Iterator[_Loaded]:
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
            yield _Loaded(view, starts[rows] + shifts, stops[rows] + shifts)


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
