"""Random access to the bytes of records.

No file stays open, so any number of shards fits any descriptor limit, and these objects are as
good after a fork or a pickle as before. A file that was replaced meanwhile is an error.
"""

import bisect
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from shardsmith.core.arrays import Ints, boundaries
from shardsmith.core.errors import DataError, located
from shardsmith.core.impostors import read_head
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.storage.containers import Container
from shardsmith.storage.packed import PackedFiles
from shardsmith.storage.stamps import changed, require_stamp
from shardsmith.storage.streams import inflate
from shardsmith.storage.walk import Listing


class Records(Protocol):
    def read(self, row: int) -> bytes:
        """The payload of a row, from 0."""

    def place(self, row: int) -> str:
        """How a message names it."""


@dataclass(frozen=True)
class Ranges:
    """Records whose places in large files are known."""

    store: PackedFiles

    def read(self, row: int) -> bytes:
        store = self.store
        file = store.files[store.file.item(row)]
        data = _read(file.path, file.stamp, store.offset.item(row), store.sizes.item(row))
        return _extracted(self, row, store.extract, data) if store.extract else data

    def place(self, row: int) -> str:
        return f"{self.store.files[self.store.file[row]].path}, record {self.store.position[row]}"


@dataclass(frozen=True)
class WholeFiles:
    """A file for each record."""

    listing: Listing

    def read(self, row: int) -> bytes:
        return _read(
            self.place(row), self.listing.stamps.item(row), 0, self.listing.sizes.item(row)
        )

    def place(self, row: int) -> str:
        return f"{self.listing.root}/{self.listing.names[row]}"


class Framed:
    """TFRecord shards of known counts. Each is walked, and unpacked if need be, on first use."""

    def __init__(self, files: Sequence[Container], counts: list[int], is_packed: bool) -> None:
        self._files = files
        self._firsts: list[int] = boundaries(counts).tolist()
        self._scratch = _Scratch() if is_packed else None
        self._walked: dict[int, tuple[Container, Ints]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_walked": {}}  # the unpacked files may be gone by then

    def read(self, row: int) -> bytes:
        shard, number = self._locate(row)
        file, bounds = self._walked.get(shard) or self._walk(shard)
        start = bounds.item(number)
        record = _read(file.path, file.stamp, start, bounds.item(number + 1) - start)
        return _extracted(self, row, tfrecord.unframe, record)

    def place(self, row: int) -> str:
        shard, number = self._locate(row)
        return f"{self._files[shard].path}, record {number}"

    def _locate(self, row: int) -> tuple[int, int]:
        shard = bisect.bisect_right(self._firsts, row) - 1
        return shard, row - self._firsts[shard]

    def _walk(self, shard: int) -> tuple[Container, Ints]:
        file = self._files[shard]
        plain = self._scratch.unpacked(file, str(shard)) if self._scratch else file
        sizes, offset = [], 0
        with plain.path.open("rb", buffering=0) as stream, located(file.path):
            while tfrecord.begins_plainly(head := os.pread(stream.fileno(), 12, offset)):
                sizes.append(int.from_bytes(head[:8], "little") + tfrecord.OVERHEAD_BYTES)
                if (offset := offset + sizes[-1]) >= plain.size:
                    break
            if (offset, len(sizes)) != (plain.size, self._firsts[shard + 1] - self._firsts[shard]):
                raise DataError(
                    f"is damaged or cut short near record {len(sizes):,}. "
                    "Run `shardsmith validate` on its folder."
                )
        return self._walked.setdefault(shard, (plain, boundaries(sizes)))


class _Scratch:
    """A temporary folder that workers share. It goes with the object that made it."""

    def __init__(self) -> None:
        self._make()

    def _make(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="shardsmith-"))
        weakref.finalize(self, _remove_if_own, self.path, os.getpid())

    def unpacked(self, file: Container, name: str) -> Container:
        if not self.path.is_dir():  # this is a copy, and has outlived the original
            self._make()
        target = self.path / name
        if not target.exists():
            descriptor, draft = tempfile.mkstemp(dir=self.path)
            os.close(descriptor)
            try:
                inflate(tfrecord.compression_of(read_head(file.path)), file.path, Path(draft))
                require_stamp(file.path, file.stamp)
                Path(draft).replace(target)
            finally:
                Path(draft).unlink(missing_ok=True)
        # Unstamped, since a worker that lost the race replaces it with the same bytes.
        return Container(target, name, target.stat().st_size, 0, is_settled=False)


def _remove_if_own(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _read(path: Path | str, stamp: int, offset: int, size: int) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        raise changed(path) from None
    try:
        data = os.pread(descriptor, size, offset)
        if stamp:
            require_stamp(path, stamp, descriptor)
    finally:
        os.close(descriptor)
    return data


def _extracted(records: Records, row: int, extract: Callable[[bytes], bytes], data: bytes) -> bytes:
    try:
        return extract(data)
    except DataError as error:
        raise DataError(f"{records.place(row)}: {error}") from None
