"""Class loaders that hold the whole dataset in one tensor, and gather each batch from it."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from shardsmith.core.errors import UsageError
from shardsmith.readers.torch.classes import ByClass, checked_targets
from shardsmith.readers.torch.samplers import Endless, ShuffledBatches, no_batch
from shardsmith.readers.torch.tensors import all_images, default_device, gather, to_unit_float

Batch = tuple[torch.Tensor, torch.Tensor]
IndexedBatch = tuple[torch.Tensor, torch.Tensor, list[int]]


class ClassMemDataLoader(ByClass):
    """Shuffled batches, mixed or of one class, of any dataset with ``targets`` and ``nclass``.

    Each sample is read once, here, so a random transform is applied only once; a dataset that
    meets ``tensors.OffersPixels`` is taken whole. ``data`` keeps the dataset's type, and uint8
    becomes float in 0 to 1 batch by batch. The default device is CUDA if there is one.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        drop_last: bool = False,
        device: str | torch.device | None = None,
    ) -> None:
        self.dataset = dataset
        self.batch_size = batch_size
        self.device = default_device() if device is None else str(torch.device(device))
        targets = checked_targets(dataset)
        self._group(targets, dataset.nclass, batch_size, self.device)
        self.targets = targets.to(self.device)
        self.data = all_images(dataset, self.device)
        self.convert = to_unit_float if self.data.dtype == torch.uint8 else None
        self.batch_sampler = ShuffledBatches(range(len(targets)), batch_size, drop_last)
        self._stream = Endless(self.batch_sampler, no_batch(len(targets), batch_size))

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Batch]:
        """A whole new epoch, which takes nothing from ``sample`` and loses nothing to it."""
        return map(self._gather, self.batch_sampler)

    def sample(self) -> Batch:
        """The next batch of an endless run of epochs."""
        return self._gather(next(self._stream))

    def class_sample(self, c: int, ipc: int = -1) -> Batch:
        """A random batch of class c or, with ``ipc`` above 0, its first ``ipc`` samples."""
        return self._gather(self._class_indices(c, ipc))

    def _gather(self, indices: list[int]) -> Batch:
        rows = torch.tensor(indices, dtype=torch.long, device=self.device)
        data = gather(self.data, rows)
        return self.convert(data) if self.convert else data, self.targets.index_select(0, rows)


class ClassMemDataLoader_indices(ClassMemDataLoader):  # noqa: N801 (IDC's name)
    """A ``ClassMemDataLoader`` whose mixed batches also say which samples they hold."""

    def __iter__(self) -> Iterator[IndexedBatch]:  # type: ignore[override]
        return ((*self._gather(indices), indices) for indices in self.batch_sampler)

    def sample(  # type: ignore[override]
        self, select_indices: Sequence[int] | torch.Tensor | None = None
    ) -> IndexedBatch:
        """The next batch of an endless run of epochs, or else the samples asked for."""
        indices = next(self._stream) if select_indices is None else self._checked(select_indices)
        return (*self._gather(indices), indices)

    def _checked(self, selection: Sequence[int] | torch.Tensor) -> list[int]:
        indices: list[int] = torch.as_tensor(selection).flatten().tolist()
        count = len(self.targets)
        for index in indices:
            # A mask of booleans would pass for the samples 0 and 1.
            if type(index) is not int or not -count <= index < count:
                raise UsageError(
                    f"select_indices holds {index}, but the samples are 0 to {count - 1:,}."
                )
        return [index % count for index in indices]
