"""Random access to the payloads of a store.

No file stays open, so any number of shards fits any descriptor limit, and a reader is as good
after a fork or a pickle as before. A file that was replaced meanwhile is an error.
"""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.index import Rejection, Store
from shardsmith.storage.containers import Container
from shardsmith.storage.identity import changed, require_signature
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.packed import PackedFiles


class RecordReader:
    """Reads one row at a time. ``root`` is the folder that the store's names are relative to."""

    def __init__(self, root: Path, store: Store) -> None:
        self.root, self.store = root, store
        self._scratch = _Scratch() if store.unpacked_bytes else None

    def read(self, row: int) -> bytes:
        if isinstance(self.store, PackedFiles):
            return self._range(self.store, row)
        if isinstance(self.store, LooseFiles):
            payload = self.store.read_one(row)
        else:
            (payload,) = self.store.take(np.array([row])).read()
        if isinstance(payload, Rejection):
            raise DataError(f"{self.place(row)}: {payload.reason}")
        return payload

    def place(self, row: int) -> str:
        """How a message names a row."""
        return f"{self.root}/{self.store.name(row)}"

    def _range(self, store: PackedFiles, row: int) -> bytes:
        file = store.files[number := store.file.item(row)]
        path = self._scratch.unpacked(file, number) if self._scratch and file.unpack else file.path
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise changed(path) from None
        try:
            data = os.pread(descriptor, store.sizes.item(row), store.offset.item(row))
            if not file.unpack:
                require_signature(path, file.signature, descriptor)
        finally:
            os.close(descriptor)
        try:
            return store.extract(data) if store.extract else data
        except DataError as error:
            raise DataError(f"{self.place(row)}: {error}") from None


class _Scratch:
    """A temporary folder that workers share. It goes with the object that made it."""

    def __init__(self) -> None:
        self._make()

    def _make(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="shardsmith-"))
        weakref.finalize(self, _remove_if_own, self.path, os.getpid())

    def unpacked(self, file: Container, number: int) -> Path:
        """A compressed shard's content, which is written on first use."""
        assert file.unpack
        if not self.path.is_dir():  # this is a copy, and has outlived the original
            self._make()
        if not (target := self.path / str(number)).exists():
            descriptor, draft = tempfile.mkstemp(dir=self.path)
            os.close(descriptor)
            try:
                file.unpack(file.path, Path(draft))
                file.require_unchanged()
                Path(draft).replace(target)
            finally:
                Path(draft).unlink(missing_ok=True)
        return target


def _remove_if_own(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
