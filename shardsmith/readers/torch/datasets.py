"""PyTorch datasets: of anything that shardsmith wrote, and of tensors in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import UsageError
from shardsmith.readers.datasets import Arrays, EncodedImages, Examples, MaskedImages, open_dataset

# torchvision's transforms that move pixels, by their names in both of its versions.
_GEOMETRIC = {
    *("AugMix", "AutoAugment", "CenterCrop", "ElasticTransform", "FiveCrop", "Pad", "RandAugment"),
    *("RandomAffine", "RandomCrop", "RandomHorizontalFlip", "RandomPerspective", "RandomResize"),
    *("RandomResizedCrop", "RandomRotation", "RandomShortestSize", "RandomVerticalFlip"),
    *("RandomZoomOut", "ScaleJitter", "TenCrop", "TrivialAugmentWide"),
}


class ShardDataset(Dataset[Any]):
    """Pairs of an image and its label, or its int64 mask. See `open_dataset` for the arguments.

    With no ``transform`` an image is a tensor of 3 x H x W, uint8 or, from worker pickles,
    float32. As in torchvision, a ``transform`` is given a Pillow image; float32 cannot be one, and
    stays a tensor. The records of `pack_tfrecords` are dicts, which ``transform`` gets whole.

    A transform of ``torchvision.transforms.v2`` crops, flips and resizes a mask with its image.
    """

    def __init__(
        self,
        path: StrPath,
        split: str = "train",
        client: int | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        self.dataset = open_dataset(path, split, client)
        self.transform = transform
        self._moves_masks = isinstance(self.dataset, MaskedImages) and _takes_masks(transform)
        self.targets: list[int] = self.dataset.labels.tolist()
        self.nclass = self.dataset.nclass
        self.class_names = self.dataset.class_names

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        if isinstance(self.dataset, Examples):
            return self.transform(self.dataset[index]) if self.transform else self.dataset[index]
        if self.transform and isinstance(self.dataset, EncodedImages):
            return self.transform(self.dataset.image(index)), self.targets[index]
        pixels, target, *_ = self.dataset[index]
        if isinstance(target, np.ndarray):
            target = torch.from_numpy(target).long()
        if self.transform and self._moves_masks:
            joint: Callable[..., Any] = self.transform
            image, mask = joint(Image.fromarray(pixels), tv_tensors.Mask(target))
            return image, mask.as_subclass(torch.Tensor)
        if self.transform and pixels.dtype == np.uint8:
            return self.transform(Image.fromarray(pixels)), target
        planes = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
        return self.transform(planes) if self.transform else planes, target

    def all_pixels(self) -> NDArray[Any] | None:
        """Every image in one array, or None if they are not held that way."""
        if self.transform or not isinstance(self.dataset, Arrays):
            return None
        planes = self.dataset.planes
        # A pickle's floats may begin at any byte, and PyTorch needs them aligned.
        return None if planes is None else np.require(planes, requirements=["A"])


class TensorDataset(Dataset[Any]):
    """Pairs of a row of ``images`` (N x C x H x W) and its label, as IDC wraps condensed data.

    The images become float32, unscaled, on the CPU and without gradients.
    """

    def __init__(
        self,
        images: torch.Tensor,
        labels: torch.Tensor,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        if len(images) != len(labels):
            raise UsageError(
                f"There are {len(images):,} images but {len(labels):,} labels. Give one for each."
            )
        self.images = images.detach().to("cpu", torch.float32)
        self.targets = labels.detach().cpu()
        self.transform = transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Any, torch.Tensor]:
        image = self.images[index]
        return self.transform(image) if self.transform else image, self.targets[index]


def _takes_masks(transform: Any) -> bool:
    """Whether to give it the mask too. One that would move the image alone is refused."""
    steps = list(_steps_of(transform))
    names = {type(step).__name__ for step in steps}
    if all(isinstance(step, v2.Transform) for step in steps) and "Lambda" not in names:
        return bool(names & {*_GEOMETRIC, "Resize"})
    if moving := sorted(names & _GEOMETRIC):
        raise UsageError(
            f"transform has {moving[0]}, which would move each image but not its mask. "
            "Take all its steps from torchvision.transforms.v2, with no Lambda, to move both."
        )
    return False


def _steps_of(transform: Any) -> Iterator[Any]:
    """The transform and, where it is a ``Compose`` or the like, all those within it."""
    yield transform
    is_sequential = isinstance(transform, torch.nn.Sequential)
    for step in transform if is_sequential else getattr(transform, "transforms", ()):
        yield from _steps_of(step)
