"""DataLoaders whose workers outlive an epoch."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from shardsmith.core.errors import DataError
from shardsmith.readers.torch.classes import ByClass, checked_targets
from shardsmith.readers.torch.samplers import Endless, no_batch
from shardsmith.readers.torch.tensors import default_device, stack, to_unit_float

_NUM_WORKERS_POSITION = 5  # among DataLoader's arguments
_WORKER_SETTINGS = (
    "collate_fn",
    "generator",
    "multiprocessing_context",
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
)


class MultiEpochsDataLoader(DataLoader[Any]):
    """A ``DataLoader`` that starts its workers once, and gives uint8 images as float in 0 to 1.

    Each iteration is a whole new epoch, even if the last was broken off. The workers end when the
    loader is dropped. ``device`` is "cpu" or "cuda": where the dataset's own tensors are.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        positional = len(args) > _NUM_WORKERS_POSITION
        workers = args[_NUM_WORKERS_POSITION] if positional else kwargs.get("num_workers", 0)
        kwargs["persistent_workers"] = workers > 0
        super().__init__(*args, **kwargs)
        data = _first_image(self.dataset)
        self.device = "cuda" if isinstance(data, torch.Tensor) and data.is_cuda else "cpu"
        typed = isinstance(data, torch.Tensor | np.ndarray)
        self.convert: Callable[[torch.Tensor], torch.Tensor] | None = (
            None if typed and data.dtype not in (torch.uint8, np.uint8) else to_unit_float
        )

    def __iter__(self) -> Any:
        return map(self._converted, super().__iter__())

    def _converted(self, batch: Any) -> Any:
        """The batch with its images converted: itself, or the first of its fields."""
        if self.convert is None:
            return batch
        if isinstance(batch, torch.Tensor):
            return self.convert(batch)
        if isinstance(batch, list | tuple) and batch and isinstance(batch[0], torch.Tensor):
            rebuild = getattr(batch, "_make", type(batch))  # a named tuple keeps its names
            return rebuild([self.convert(batch[0]), *batch[1:]])
        return batch


class ClassDataLoader(MultiEpochsDataLoader, ByClass):
    """A ``MultiEpochsDataLoader`` that also draws single batches, mixed or of one class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        dataset: Any = self.dataset
        self._group(checked_targets(dataset), dataset.nclass, self.batch_size, default_device())
        self._stream: Iterator[Any] | None = None

    def sample(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The next batch of an endless run of epochs, on CUDA if there is one."""
        if self._stream is None:
            self._stream = self._open_stream()
        data, target = next(self._stream)
        return self._delivered(data, target)

    def class_sample(self, c: int, ipc: int = -1) -> tuple[torch.Tensor, torch.Tensor]:
        """A random batch of class c or, with ``ipc`` above 0, its first ``ipc`` samples."""
        indices = self._class_indices(c, ipc)
        data = stack(self.dataset, indices, self.device)
        return self._delivered(data, torch.full((len(indices),), int(c)))

    def _open_stream(self) -> Iterator[Any]:
        """Batches for ``sample``, from workers of their own so that no epoch loses any."""
        batches: Any = self.batch_sampler
        if_empty = no_batch(sum(map(len, self.cls_idx)), self.cls_targets.shape[1])
        if not len(batches):
            raise DataError(if_empty)  # before any worker starts
        settings = {name: getattr(self, name) for name in _WORKER_SETTINGS}
        loader = DataLoader(self.dataset, batch_sampler=Endless(batches, if_empty), **settings)
        stream: Iterator[Any] = iter(loader)
        return stream

    def _delivered(
        self, data: torch.Tensor, target: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        device = self.cls_targets.device
        return self._converted(data.to(device)), target.to(device)  # uint8 is less to move


def _first_image(dataset: Any) -> Any:
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__") or not len(dataset):
        return None
    sample = dataset[0]
    return sample[0] if isinstance(sample, list | tuple) else sample
