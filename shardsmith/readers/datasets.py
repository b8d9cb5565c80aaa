"""The sequences of samples that `open_dataset` gives, one class for each kind of content."""

import functools
import operator
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardsmith.core.arrays import Pixels
from shardsmith.core.errors import DataError, UsageError
from shardsmith.formats.pairs.record import pair_pixels
from shardsmith.images.decode import decode_as_seen
from shardsmith.readers.records import RecordReader
from shardsmith.readers.selection import Selection
from shardsmith.storage.packed import PackedFiles

S = TypeVar("S")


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
        """N x 3 x H x W, mapped copy-on-write; None if the images are not one run of a file."""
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
