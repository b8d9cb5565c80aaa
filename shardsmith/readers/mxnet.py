"""Any dataset that shardsmith wrote, as a Gluon dataset."""

from typing import Any

import numpy as np

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import MissingExtraError
from shardsmith.readers.datasets import Examples, open_dataset

try:
    import mxnet as mx
except ModuleNotFoundError as error:
    if error.name != "mxnet":
        raise
    raise MissingExtraError.of("mxnet", "mxnet") from None

__all__ = ["ShardDataset"]


class ShardDataset(mx.gluon.data.Dataset):
    """Pairs of an image and its label or mask. See `open_dataset` for the arguments.

    As in Gluon's own datasets an image is an NDArray of H x W x 3, ready for ``transform_first``.
    The records of `pack_tfrecords` are dicts.
    """

    def __init__(self, path: StrPath, split: str = "train", client: int | None = None) -> None:
        self.dataset = open_dataset(path, split, client)
        self.labels = self.dataset.labels
        self.nclass = self.dataset.nclass
        self.class_names = self.dataset.class_names
        self._label_type = np.int32 if self.nclass <= 2**31 else np.int64

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        if isinstance(self.dataset, Examples):
            return self.dataset[index]
        pixels, target, *_ = self.dataset[index]
        is_mask = isinstance(target, np.ndarray)
        return _as_ndarray(pixels), _as_ndarray(target) if is_mask else self._label_type(target)


def _as_ndarray(array: Any) -> Any:
    return mx.nd.array(array, dtype=array.dtype)
