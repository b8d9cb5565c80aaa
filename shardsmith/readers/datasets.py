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
from shardsmith.formats.tfrecord.example import Feature, decode_example
from shardsmith.images.decode import decode
from shardsmith.readers.records import Ranges, Records
from shardsmith.readers.selection import Selection
from shardsmith.storage.stamps import require_stamp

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
    records: Records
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
    """RecordIO, TFRecord, WebDataset and folders: each image is decoded when it is asked for."""

    def image(self, index: int) -> Image.Image:
        """The image as an RGB Pillow image."""
        data = self.encoded(index)
        try:
            return decode(data).image
        except DataError as error:
            raise DataError(f"{self.records.place(self._row(index))}: {error}") from None

    def _sample(self, row: int) -> Sample:
        return Sample(np.array(self.image(row)), self.labels.item(row))


@dataclass(eq=False, repr=False, kw_only=True)
class Arrays(Dataset[Sample]):
    """The ``array`` format and worker pickles, which store each image as three planes."""

    records: Ranges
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
        """N x 3 x H x W, mapped copy-on-write; None if the images lie in several files."""
        store = self.records.store
        if len(store.files) > 1 or not len(self):
            return None
        file, shape = store.files[0], (len(self), *self.shape)
        require_stamp(file.path, file.stamp)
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
        features, size = decode_example(self.records.read(row)), self.selection.encoding["size"]
        image, mask, portrait = (
            np.frombuffer(features[name].values[0], np.uint8).copy() for name in Masked._fields
        )
        return Masked(
            image.reshape(size, size, 3), *(m.reshape(size, size) for m in (mask, portrait))
        )


class Examples(Dataset[dict[str, Any]]):
    """What `pack_tfrecords` wrote: by name, a list of bytes or an int64 or float32 array."""

    def _sample(self, row: int) -> dict[str, Any]:
        features = decode_example(self.records.read(row))
        return {name: _values(feature) for name, feature in features.items()}


def _values(feature: Feature) -> Any:
    dtype = {"int64_list": np.int64, "float_list": np.float32}.get(feature.kind or "")
    return np.array(feature.values, dtype) if dtype else list(feature.values)
