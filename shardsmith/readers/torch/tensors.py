"""Samples to tensors: where they go, what type they come out as, and a whole dataset in one."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray

from shardsmith.core.errors import DataError

_HUGE_PAGES_FROM = 4 * 2**20  # bytes; NumPy's own threshold


@runtime_checkable
class OffersPixels(Protocol):
    """A dataset that can hand over all its images at once, sparing a call for each."""

    def all_pixels(self) -> NDArray[Any] | torch.Tensor | None:
        """An array whose row i is ``dataset[i][0]``; None if there is none, as under a transform.

        A writable array is shared and a read-only one is copied, so map a file copy-on-write
        (``numpy.load(path, mmap_mode="c")``) to have none of it read before it is needed.
        """


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def to_unit_float(data: torch.Tensor) -> torch.Tensor:
    """uint8 as float32 from 0 to 1, bit for bit as torchvision has it; other types as they are."""
    if data.dtype != torch.uint8:
        return data
    return _empty(data.shape, torch.float32, data.device).copy_(data).div_(255)


def gather(data: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """A copy of these rows."""
    if data.requires_grad:
        return data.index_select(0, rows)
    out = _empty((len(rows), *data.shape[1:]), data.dtype, data.device)
    return torch.index_select(data, 0, rows, out=out)


def as_tensor(array: NDArray[Any] | torch.Tensor) -> torch.Tensor:
    if isinstance(array, np.ndarray):
        # A tensor cannot be read-only (a write to it would crash), nor have negative strides.
        return torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return array


def image(dataset: Any, index: int) -> torch.Tensor:
    data = dataset[index][0]
    if not isinstance(data, torch.Tensor | np.ndarray):
        raise DataError(
            f"Sample {index} of the dataset is of type {type(data).__name__}, not a tensor. "
            "Give the dataset a transform that ends in PILToTensor() or ToTensor()."
        )
    return as_tensor(data)


def stack(dataset: Any, indices: Sequence[int], device: str) -> torch.Tensor:
    """These samples' images, copied in one by one so that they are never held twice."""
    first = image(dataset, indices[0])
    stacked = torch.empty((len(indices), *first.shape), dtype=first.dtype, device=device)
    for row, index in enumerate(indices):
        data = image(dataset, index) if row else first
        if (data.shape, data.dtype) != (first.shape, first.dtype):
            raise DataError(
                f"Sample {index} of the dataset is {_kind(data)}, but sample {indices[0]} is "
                f"{_kind(first)}. Give the dataset a transform that makes them alike."
            )
        stacked[row] = data
    return stacked


def all_images(dataset: Any, device: str) -> torch.Tensor:
    """Every image of the dataset, in one tensor."""
    if not len(dataset):
        return torch.empty(0, device=device)
    offered = dataset.all_pixels() if isinstance(dataset, OffersPixels) else None
    if offered is not None and len(offered) == len(dataset):
        # A subclass or wrapper that changes the samples inherits an offer that no longer holds.
        first, promised = image(dataset, 0), as_tensor(offered[0])
        if first.dtype == promised.dtype and torch.equal(first, promised.to(first.device)):
            return as_tensor(offered).to(device)
    return stack(dataset, range(len(dataset)), device)


def _empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGES_FROM or device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # Page faults are most of a large batch's cost. NumPy asks for huge pages; PyTorch does not.
    return torch.from_numpy(np.empty(size, np.uint8)).view(dtype).view(shape).detach()


def _kind(data: torch.Tensor) -> str:
    return f"{data.dtype} of shape {tuple(data.shape)}"
