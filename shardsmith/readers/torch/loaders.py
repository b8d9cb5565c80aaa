"""IDC's data loaders: with workers that outlive an epoch, and with batches of a single class."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from shardsmith.core.errors import DataError, UsageError
from shardsmith.readers.torch.samplers import (
    ClassBatchSampler,
    RepeatedBatches,
    ShuffledBatches,
    check_batch_size,
    empty_class_message,
    no_batch_message,
)
from shardsmith.readers.torch.tensors import (
    all_images,
    as_tensor,
    copy_rows,
    default_device,
    stack_images,
    to_unit_float,
)

Batch = tuple[torch.Tensor, torch.Tensor]
IndexedBatch = tuple[torch.Tensor, torch.Tensor, list[int]]

_PART_CLASS_BATCH = 64  # fixed in IDC, whatever batch_size is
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
        return map(self._convert_images, super().__iter__())

    def _convert_images(self, batch: Any) -> Any:
        """The batch with its images converted: itself, or the first of its fields."""
        if self.convert is None:
            return batch
        if isinstance(batch, torch.Tensor):
            return self.convert(batch)
        if isinstance(batch, list | tuple) and batch and isinstance(batch[0], torch.Tensor):
            rebuild = getattr(batch, "_make", type(batch))  # a named tuple keeps its names
            return rebuild([self.convert(batch[0]), *batch[1:]])
        return batch


class _ClassIndex:
    """The samples of each class and a sampler of them, under the names that IDC's code reads."""

    nclass: int
    cls_idx: list[list[int]]
    class_sampler: ClassBatchSampler
    cls_targets: torch.Tensor

    def _index_classes(
        self, targets: torch.Tensor, nclass: int, batch_size: int | None, device: str
    ) -> None:
        batch_size = check_batch_size(batch_size)
        self.nclass = int(nclass)
        self.cls_idx = [[] for _ in range(self.nclass)]
        for index, label in enumerate(targets.tolist()):
            self.cls_idx[label].append(index)
        self.class_sampler = ClassBatchSampler(self.cls_idx, batch_size)
        self.cls_targets = torch.arange(self.nclass, device=device)[:, None].repeat(1, batch_size)

    def _class_indices(self, c: int, ipc: int) -> list[int]:
        if not 0 <= c < self.nclass:
            raise UsageError(f"There is no class {c}: the classes are 0 to {self.nclass - 1}.")
        if not self.cls_idx[c]:
            raise DataError(empty_class_message(c))
        return self.cls_idx[c][:ipc] if ipc > 0 else next(self.class_sampler.samplers[c])


class ClassDataLoader(MultiEpochsDataLoader, _ClassIndex):
    """A ``MultiEpochsDataLoader`` that also draws single batches, mixed or of one class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        dataset: Any = self.dataset
        self._targets = _read_targets(dataset)
        self._index_classes(self._targets, dataset.nclass, self.batch_size, default_device())
        self._stream: Iterator[Any] | None = None

    def sample(self) -> Batch:
        """The next batch of an endless run of epochs, on CUDA if there is one."""
        if self._stream is None:
            self._stream = self._open_stream()
        data, target = next(self._stream)
        return self._to_device(data, target)

    def class_sample(self, c: int, ipc: int = -1) -> Batch:
        """A random batch of class c or, with ``ipc`` above 0, its first ``ipc`` samples."""
        indices = self._class_indices(c, ipc)
        data = stack_images(self.dataset, indices, self.device)
        return self._to_device(data, torch.full((len(indices),), int(c)))

    def _open_stream(self) -> Iterator[Any]:
        """Batches for ``sample``, from workers of their own so that no epoch loses any."""
        batches: Any = self.batch_sampler
        if_empty = no_batch_message(len(self._targets), check_batch_size(self.batch_size))
        if not len(batches):
            raise DataError(if_empty)  # before any worker starts
        settings = {name: getattr(self, name) for name in _WORKER_SETTINGS}
        loader = DataLoader(
            self.dataset, batch_sampler=RepeatedBatches(batches, if_empty), **settings
        )
        stream: Iterator[Any] = iter(loader)
        return stream

    def _to_device(self, data: torch.Tensor, target: torch.Tensor) -> Batch:
        device = self.cls_targets.device
        return self._convert_images(data.to(device)), target.to(device)  # uint8 is less to move


class ClassPartMemDataLoader(ClassDataLoader):
    """A ``ClassDataLoader`` that holds the classes of ``subclass_list`` in memory.

    Epochs and ``sample`` read the whole dataset. ``class_sample`` draws 64 at a time from
    ``data_mem``, which is on CUDA if there is one, and ``cls_idx`` lists rows of that tensor.
    """

    def __init__(
        self,
        subclass_list: Iterable[int],
        real_to_idx: Mapping[int, int],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.mem_cls, self.real_to_idx = [int(c) for c in subclass_list], real_to_idx
        if not self.mem_cls:
            raise UsageError("subclass_list is empty. Name a class at least: set nclass_sub.")
        held = sorted({i for c in self.mem_cls for i in self._class_indices(c, len(self._targets))})
        self.data_mem = stack_images(self.dataset, held, default_device())
        self._index_classes(self._targets[held], self.nclass, _PART_CLASS_BATCH, default_device())

    def class_sample(self, c: int, ipc: int = -1) -> Batch:
        """A random batch of class c or, with ``ipc`` above 0, its first ``ipc`` samples."""
        if c not in self.mem_cls:
            raise UsageError(f"Class {c} is not in memory. Add it to subclass_list.")
        rows = torch.tensor(self._class_indices(c, ipc), device=self.data_mem.device)
        return self._to_device(copy_rows(self.data_mem, rows), torch.full((len(rows),), int(c)))


class ClassMemDataLoader(_ClassIndex):
    """Shuffled batches, mixed or of one class, of any dataset with ``targets`` and ``nclass``.

    Each sample is read once, here, so a random transform is applied only once; a dataset that
    has ``all_pixels`` (see `HasPixelArray`) is taken whole. ``data`` keeps the dataset's type, and
    uint8 becomes float in 0 to 1 batch by batch. The default device is CUDA if there is one.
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
        targets = _read_targets(dataset)
        self._index_classes(targets, dataset.nclass, batch_size, self.device)
        self.targets = targets.to(self.device)
        self.data = all_images(dataset, self.device)
        self.convert = to_unit_float if self.data.dtype == torch.uint8 else None
        self.batch_sampler = ShuffledBatches(range(len(targets)), batch_size, drop_last)
        self._stream = RepeatedBatches(
            self.batch_sampler, no_batch_message(len(targets), batch_size)
        )

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Batch]:
        """A whole new epoch, which takes nothing from ``sample`` and loses nothing to it."""
        return map(self._batch, self.batch_sampler)

    def sample(self) -> Batch:
        """The next batch of an endless run of epochs."""
        return self._batch(next(self._stream))

    def class_sample(self, c: int, ipc: int = -1) -> Batch:
        """A random batch of class c or, with ``ipc`` above 0, its first ``ipc`` samples."""
        return self._batch(self._class_indices(c, ipc))

    def _batch(self, indices: list[int]) -> Batch:
        rows = torch.tensor(indices, dtype=torch.long, device=self.device)
        data = copy_rows(self.data, rows)
        return self.convert(data) if self.convert else data, self.targets.index_select(0, rows)


class ClassMemDataLoader_indices(ClassMemDataLoader):  # noqa: N801 (IDC's name)
    """A ``ClassMemDataLoader`` whose mixed batches also say which samples they hold."""

    def __iter__(self) -> Iterator[IndexedBatch]:  # type: ignore[override]
        return ((*self._batch(indices), indices) for indices in self.batch_sampler)

    def sample(  # type: ignore[override]
        self, select_indices: Sequence[int] | torch.Tensor | None = None
    ) -> IndexedBatch:
        """The next batch of an endless run of epochs, or else the samples asked for."""
        indices = (
            next(self._stream) if select_indices is None else self._check_indices(select_indices)
        )
        return (*self._batch(indices), indices)

    def _check_indices(self, selection: Sequence[int] | torch.Tensor) -> list[int]:
        indices: list[int] = torch.as_tensor(selection).flatten().tolist()
        count = len(self.targets)
        for index in indices:
            # A mask of booleans would pass for the samples 0 and 1.
            if type(index) is not int or not -count <= index < count:
                raise UsageError(
                    f"select_indices holds {index}, but the samples are 0 to {count - 1:,}."
                )
        return [index % count for index in indices]


def _read_targets(dataset: Any) -> torch.Tensor:
    """The dataset's labels as int64 on the CPU: one a sample, each below ``nclass``."""
    for name in ("targets", "nclass"):
        if not hasattr(dataset, name):
            raise UsageError(
                f"The dataset ({type(dataset).__name__}) has no `{name}`. A class loader needs "
                "`targets`, the label of each sample, and `nclass`, the number of classes."
            )
    given = dataset.targets
    labels = as_tensor(given) if isinstance(given, np.ndarray) else torch.as_tensor(given)
    if labels.shape != (len(dataset),):
        raise DataError(
            f"The dataset has {len(dataset):,} samples, but its targets have the shape "
            f"{tuple(labels.shape)}. Give one label for each sample."
        )
    targets = labels.to("cpu", torch.long, copy=True)
    wrong = ((targets != labels.cpu()) | (targets < 0) | (targets >= dataset.nclass)).nonzero()
    if len(wrong):
        index = int(wrong[0])
        raise DataError(
            f"Sample {index} of the dataset has the label {labels[index].item()}, but nclass is "
            f"{dataset.nclass}. Labels must be whole numbers from 0 to {dataset.nclass - 1}."
        )
    return targets


def _first_image(dataset: Any) -> Any:
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__") or not len(dataset):
        return None
    sample = dataset[0]
    return sample[0] if isinstance(sample, list | tuple) else sample
