"""Stack a dataset's images into tensors, and convert them to float."""

import math
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray

from shardsmith.core.errors import DataError

_HUGE_PAGES_FROM = 4 * 2**20  # bytes; NumPy's own threshold


@runtime_checkable
class HasPixelArray(Protocol):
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


def copy_rows(data: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """``data[rows]``, in memory of its own."""
    if data.requires_grad:
        return data.index_select(0, rows)
    out = _empty((len(rows), *data.shape[1:]), data.dtype, data.device)
    return torch.index_select(data, 0, rows, out=out)


def as_tensor(array: NDArray[Any] | torch.Tensor) -> torch.Tensor:
    """The array as a tensor, which shares its memory if it can."""
    if isinstance(array, np.ndarray):
        # A tensor cannot be read-only (a write to it would crash), nor have negative strides.
        return torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return array


def _image_at(dataset: Any, index: int) -> torch.Tensor:
    data = dataset[index][0]
    if not isinstance(data, torch.Tensor | np.ndarray):
        raise DataError(
            f"Sample {index} of the dataset is of type {type(data).__name__}, not a tensor. "
            "Give the dataset a transform that ends in PILToTensor() or ToTensor()."
        )
    return as_tensor(data)


def stack_images(dataset: Any, indices: Sequence[int], device: str) -> torch.Tensor:
    """These samples' images, copied in one by one so that they are never held twice."""
    first = _image_at(dataset, indices[0])
    stacked = torch.empty((len(indices), *first.shape), dtype=first.dtype, device=device)
    for row, index in enumerate(indices):
        data = _image_at(dataset, index) if row else first
        if (data.shape, data.dtype) != (first.shape, first.dtype):
            raise DataError(
                f"Sample {index} of the dataset is {_describe(data)}, but sample {indices[0]} is "
                f"{_describe(first)}. Give the dataset a transform that makes them alike."
            )
        stacked[row] = data
    return stacked


def all_images(dataset: Any, device: str) -> torch.Tensor:
    """Every image of the dataset, in one tensor."""
    if not len(dataset):
        return torch.empty(0, device=device)
    pixels = dataset.all_pixels() if isinstance(dataset, HasPixelArray) else None
    if pixels is not None and len(pixels) == len(dataset):
        # A subclass or wrapper that changes the samples inherits an array that is not its own.
        first, first_row = _image_at(dataset, 0), as_tensor(pixels[0])
        if first.dtype == first_row.dtype and torch.equal(first, first_row.to(first.device)):
            return as_tensor(pixels).to(device)
    return stack_images(dataset, range(len(dataset)), device)


def _empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGES_FROM or device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # Page faults are most of a large batch's cost. NumPy asks for huge pages; PyTorch does not.
    return torch.from_numpy(np.empty(size, np.uint8)).view(dtype).view(shape).detach()


def _describe(data: torch.Tensor) -> str:
    return f"{data.dtype} of shape {tuple(data.shape)}"
