"""Open any dataset that shardsmith wrote, and read its samples, with no framework.

No file stays open, so any number of shards fits any descriptor limit, and a reader is as good
after a fork or a pickle as before. A file that was replaced meanwhile is an error.
"""

import collections
import functools
import operator
import os
import shutil
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardsmith.core.arrays import Ints, Pixels, distinct
from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import Rejection, Store
from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.formats.dataset import open_intact
from shardsmith.formats.pairs.record import count_mask_classes, pair_fields, pair_pixels
from shardsmith.formats.scan import IMAGE_CONTENTS
from shardsmith.images.decode import decode_as_seen
from shardsmith.readers.selection import Selection, select
from shardsmith.storage.containers import Container
from shardsmith.storage.identity import changed, require_signature
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.packed import PackedFiles

S = TypeVar("S")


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


class Sample(NamedTuple):
    """Height x width x 3, uint8 (float32 from worker pickles), and the label as written."""

    image: NDArray[Any]
    label: int


class Masked(NamedTuple):
    """uint8: the image is height x width x 3, and each mask height x width."""

    image: Pixels
    mask: Pixels
    portrait_mask: Pixels


@dataclass(eq=False, repr=False, kw_only=True)
class Dataset(Sequence[S]):
    """One split, of one client or of all. Each sample is the caller's own, to change at will.

    ``labels`` is int64, and all -1 where records have no class. ``nclass`` is above every label
    of the whole dataset, and ``class_names`` goes by label.
    """

    selection: Selection
    records: RecordReader
    labels: NDArray[np.int64]
    nclass: int = 0
    class_names: dict[int, str] = field(default_factory=dict)

    @property
    def format(self) -> str:
        return self.selection.format

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """Height, width and channels, where the format fixes them."""
        return self.selection.image_shape

    def encoded(self, index: int) -> bytes:
        """The image's file as it is stored or, where records are features, the Example."""
        return self.records.read(self._row(index))

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, index: int) -> S: ...
    @overload
    def __getitem__(self, index: slice) -> list[S]: ...
    def __getitem__(self, index: int | slice) -> S | list[S]:
        if isinstance(index, slice):
            return [self._sample(row) for row in range(len(self))[index]]
        return self._sample(self._row(index))

    def __iter__(self) -> Iterator[S]:
        return map(self._sample, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self):,} samples in {self.format} format from {self.selection.folder}>"

    def _row(self, index: int) -> int:
        row, count = operator.index(index), len(self.labels)
        if not -count <= row < count:
            raise IndexError(f"There is no sample {row}: the dataset has {count:,}.")
        return row % count

    @abstractmethod
    def _sample(self, row: int) -> S: ...


class EncodedImages(Dataset[Sample]):
    """Image files, in any container. Each is decoded when it is asked for."""

    def image(self, index: int) -> Image.Image:
        """The image as an RGB Pillow image."""
        data = self.encoded(index)
        try:
            return decode_as_seen(data)
        except DataError as error:
            raise DataError(f"{self.records.place(self._row(index))}: {error}") from None

    def _sample(self, row: int) -> Sample:
        return Sample(np.array(self.image(row)), self.labels.item(row))


@dataclass(eq=False, repr=False, kw_only=True)
class Arrays(Dataset[Sample]):
    """Images that are stored as planes of pixels, as in the ``array`` format and worker pickles."""

    dtype: str
    shape: tuple[int, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A worker maps the file anew, and so shares its pages."""
        return {name: value for name, value in self.__dict__.items() if name != "planes"}

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.shape[1], self.shape[2], self.shape[0]

    @functools.cached_property
    def planes(self) -> NDArray[Any] | None:
        """N x C x H x W, mapped copy-on-write; None if the images are not one run of a file."""
        store = self.records.store
        if not isinstance(store, PackedFiles) or not len(self) or store.extract:
            return None
        file, shape = store.files[store.file[0]], (len(self), *self.shape)
        is_run = (np.diff(store.offset) == store.sizes[0]).all() and store.file[0] == store.file[-1]
        if file.unpack or not is_run:
            return None
        file.require_unchanged()
        return np.asarray(np.memmap(file.path, self.dtype, "c", store.offset.item(0), shape))

    def encoded(self, index: int) -> bytes:
        raise UsageError(f"The {self.format} format holds pixels, not encoded images.")

    def _sample(self, row: int) -> Sample:
        if self.planes is None:
            planes = np.frombuffer(self.records.read(row), self.dtype).reshape(self.shape)
        else:
            planes = self.planes[row]
        return Sample(planes.copy().transpose(1, 2, 0), self.labels.item(row))


class MaskedImages(Dataset[Masked]):
    """What `segmentation` wrote. ``nclass`` counts the classes of the masks."""

    def encoded(self, index: int) -> bytes:
        record = super().encoded(index)
        return record if self.format == "tfrecord" else bytes(pair_fields(record)["image"][0])

    def _sample(self, row: int) -> Masked:
        fields = self.selection.dataset.format.fields_of(self.records.read(row))
        try:
            image, mask = pair_pixels(fields)
        except DataError as error:
            raise DataError(f"{self.records.place(row)}: {error}") from None
        return Masked(image.copy(), mask.copy(), (mask > 0).astype(np.uint8))


class Examples(Dataset[dict[str, Any]]):
    """What `pack_tfrecords` wrote: by name, a list of bytes or an int64 or float32 array."""

    def _sample(self, row: int) -> dict[str, Any]:
        return self.selection.dataset.format.fields_of(self.records.read(row))


def open_dataset(path: StrPath, split: str = "train", client: int | None = None) -> Dataset[Any]:
    """The samples of one split, in the order written.

    ``path`` is a dataset folder, a client's folder, a worker's pickle, or an OUT that holds one
    dataset folder. With no ``client``, it gives the split at the root or else all clients
    together; labels that restart on each client are then numbered through.
    """
    return open_selection(select(path, split, client))


def open_selection(selection: Selection) -> Dataset[Any]:
    selection.require_sizes()
    dataset, dtype = selection.dataset, selection.dataset.format.dtype
    pool = Pool(Runtime(workers=1, quiet=True))  # the caller may itself be a worker
    source = open_intact(dataset, selection.shards, pool, whole=dtype != "|u1")
    fields = {
        "selection": selection,
        "records": RecordReader(dataset.root, source.store),
        **_classes(selection, source.labels),
    }
    if pixels := source.pixels:
        return Arrays(dtype=dtype, shape=(pixels.channels, pixels.height, pixels.width), **fields)
    if source.content in IMAGE_CONTENTS:
        return EncodedImages(**fields)
    if source.content != "segmentation":
        return Examples(**fields)
    fields["nclass"] = count_mask_classes([each.label for each in selection.classes])
    return MaskedImages(**fields)


def _classes(selection: Selection, labels: Ints) -> dict[str, Any]:
    """The fields ``labels``, ``nclass`` and ``class_names`` of a `Dataset`."""
    labels, entries = labels.astype(np.int64), selection.classes
    names = {each.label: each.name or str(each.source) for each in entries}
    if len(names) < len(entries):  # several clients, each counting from 0
        names = {label: each.name or str(each.source) for label, each in enumerate(entries)}
        counts, first, start = collections.Counter(each.client for each in entries), 0, 0
        for shard in selection.shards:  # such a client has one shard
            stop = start + (shard.records or 0)
            labels[start:stop] += first
            first, start = first + counts[shard.client], stop
    names = names or {label: str(label) for label in distinct(labels).tolist() if label >= 0}
    return {"labels": labels, "nclass": max(names, default=-1) + 1, "class_names": names}
