"""IDC's preprocessing and augmentation, and the channel statistics of the usual datasets."""

from collections.abc import Sequence
from typing import Any

import torch
from torchvision import transforms

from shardsmith.core.errors import UsageError
from shardsmith.transforms import cifar

_CIFAR_NAMES = ("cifar", "cifar10", "cifar100")
MEANS = {
    "imagenet": [0.485, 0.456, 0.406],
    **{name: list(cifar.MEAN) for name in _CIFAR_NAMES},
    "svhn": [0.4377, 0.4438, 0.4728],
    "mnist": [0.1307],
    "fashion": [0.2861],
}
STDS = {
    "imagenet": [0.229, 0.224, 0.225],
    **{name: list(cifar.STD) for name in _CIFAR_NAMES},
    "svhn": [0.1980, 0.2010, 0.1970],
    "mnist": [0.3081],
    "fashion": [0.3530],
}

_GREY_WEIGHTS = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours.
_IMAGENET_EIGVAL = (0.2175, 0.0188, 0.0045)
_IMAGENET_EIGVEC = (
    (-0.5675, 0.7192, 0.4009),
    (-0.5808, -0.0045, -0.8140),
    (-0.5836, -0.6948, 0.4203),
)


TrainAndTest = tuple[transforms.Compose, transforms.Compose]


def transform_cifar(
    augment: bool = False, from_tensor: bool = False, normalize: bool = True
) -> TrainAndTest:
    """``ToTensor``; with ``augment``, a random shift and mirror for training; normalisation."""
    augmentation = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    return _compose("cifar", augmentation if augment else [], from_tensor, normalize)


def transform_svhn(
    augment: bool = False, from_tensor: bool = False, normalize: bool = True
) -> TrainAndTest:
    """``ToTensor``; with ``augment``, a random shift for training; normalisation."""
    augmentation = [transforms.RandomCrop(32, padding=4)]
    return _compose("svhn", augmentation if augment else [], from_tensor, normalize)


def transform_mnist(
    augment: bool = False, from_tensor: bool = False, normalize: bool = True
) -> TrainAndTest:
    """As `transform_svhn`, for MNIST."""
    augmentation = [transforms.RandomCrop(28, padding=4)]
    return _compose("mnist", augmentation if augment else [], from_tensor, normalize)


def transform_fashion(
    augment: bool = False, from_tensor: bool = False, normalize: bool = True
) -> TrainAndTest:
    """As `transform_svhn`, for Fashion-MNIST."""
    augmentation = [transforms.RandomCrop(28, padding=4)]
    return _compose("fashion", augmentation if augment else [], from_tensor, normalize)


def transform_imagenet(
    size: int = -1,
    augment: bool = False,
    from_tensor: bool = False,
    normalize: bool = True,
    rrc: bool = True,
    rrc_size: int = -1,
) -> TrainAndTest:
    """The training and test transforms: geometry, ``ToTensor``, augmentation, normalisation.

    A ``size`` above 0 resizes and crops the centre; 0 leaves the geometry alone; below 0 is the
    usual ImageNet recipe at 224. ``augment`` is for training only, and with ``rrc`` begins with
    a random crop to ``rrc_size`` (or ``size``), unless the geometry has made one already.
    """
    if size == 0 and rrc_size <= 0:
        raise UsageError(f"size is 0, so rrc_size must be above 0, but it is {rrc_size}.")
    if size < 0:
        train = [transforms.RandomResizedCrop(224)]
        test = [transforms.Resize(256), transforms.CenterCrop(224)]
    else:
        train = test = [transforms.Resize(size), transforms.CenterCrop(size)] if size else []
    crop = (rrc_size if rrc_size > 0 else size) if rrc and size >= 0 else None
    augmentation = _imagenet_augmentation(crop) if augment else []
    return _compose("imagenet", augmentation, from_tensor, normalize, (train, test))


def _compose(
    dataset: str,
    augmentation: list[Any],
    from_tensor: bool,
    normalize: bool,
    geometry: tuple[Sequence[Any], Sequence[Any]] = ((), ()),
) -> TrainAndTest:
    cast = [] if from_tensor else [transforms.ToTensor()]
    scale = [transforms.Normalize(MEANS[dataset], STDS[dataset])] if normalize else []
    return (
        transforms.Compose([*geometry[0], *cast, *augmentation, *scale]),
        transforms.Compose([*geometry[1], *cast, *scale]),
    )


def _imagenet_augmentation(crop: int | None) -> list[Any]:
    return [
        *([transforms.RandomResizedCrop(crop, scale=(0.5, 1.0))] if crop else []),
        transforms.RandomHorizontalFlip(),
        ColorJitter(0.4, 0.4, 0.4),
        Lighting(0.1, _IMAGENET_EIGVAL, _IMAGENET_EIGVEC),
    ]


class ColorJitter:
    """Change the brightness, contrast and saturation of a float image or batch, in random order.

    Each blends the image toward black, its mean grey, or its grey version, by a uniform factor
    within plus or minus its setting. Unlike torchvision's, the result may leave 0 to 1.
    """

    def __init__(
        self, brightness: float = 0.4, contrast: float = 0.4, saturation: float = 0.4
    ) -> None:
        self.brightness = brightness
        self.contrast = contrast
        self.saturation = saturation

    def __call__(self, img: torch.Tensor) -> torch.Tensor:
        _check_image(self, img, channels=(1, 3))
        blends = [(self.brightness, _black), (self.contrast, _mean_grey), (self.saturation, _grey)]
        for step in torch.randperm(len(blends)).tolist():
            setting, toward = blends[step]
            if setting:
                img = img.lerp(toward(img), setting * (2 * torch.rand(()).item() - 1))
        return img

    def __repr__(self) -> str:
        return f"ColorJitter({self.brightness}, {self.contrast}, {self.saturation})"


class Lighting:
    """Shift the colours along their principal components (Krizhevsky et al., 2012).

    Adds ``eigvec @ (alpha * eigval)`` to the channels; alpha is normal, of deviation ``alphastd``.
    """

    def __init__(
        self,
        alphastd: float,
        eigval: Sequence[float] | torch.Tensor,
        eigvec: Sequence[Sequence[float]] | torch.Tensor,
    ) -> None:
        self.alphastd = alphastd
        self.eigval = torch.as_tensor(eigval, dtype=torch.float32, device="cpu")
        self.eigvec = torch.as_tensor(eigvec, dtype=torch.float32, device="cpu")
        if (self.eigval.shape, self.eigvec.shape) != ((3,), (3, 3)):
            raise UsageError(
                f"Lighting needs eigval of shape (3,) and eigvec of shape (3, 3), not "
                f"{tuple(self.eigval.shape)} and {tuple(self.eigvec.shape)}."
            )

    def __call__(self, img: torch.Tensor) -> torch.Tensor:
        if not self.alphastd:
            return img
        _check_image(self, img, channels=(3,))
        alpha = self.alphastd * torch.randn(3, dtype=torch.float32, device="cpu")
        shift: torch.Tensor = self.eigvec @ (alpha * self.eigval)
        return img + shift.to(img).view(3, 1, 1)

    def __repr__(self) -> str:
        return f"Lighting({self.alphastd}, {self.eigval.tolist()}, {self.eigvec.tolist()})"


def _black(img: torch.Tensor) -> torch.Tensor:
    return img.new_zeros(())


def _grey(img: torch.Tensor) -> torch.Tensor:
    if img.shape[-3] == 1:
        return img
    return (img * img.new_tensor(_GREY_WEIGHTS).view(3, 1, 1)).sum(-3, keepdim=True)


def _mean_grey(img: torch.Tensor) -> torch.Tensor:
    return _grey(img).mean((-2, -1), keepdim=True)


def _check_image(transform: object, img: object, channels: tuple[int, ...]) -> None:
    name = type(transform).__name__
    if not isinstance(img, torch.Tensor) or not img.is_floating_point():
        found = img.dtype if isinstance(img, torch.Tensor) else type(img).__name__
        raise UsageError(
            f"{name} needs a float tensor, not {found}. "
            "Put ToTensor() or ConvertImageDtype(torch.float) before it."
        )
    if img.ndim < 3 or img.shape[-3] not in channels:
        raise UsageError(
            f"{name} needs an image of shape (C, H, W) with C {' or '.join(map(str, channels))}, "
            f"not {tuple(img.shape)}."
        )
