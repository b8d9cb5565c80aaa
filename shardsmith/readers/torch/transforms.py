"""IDC's ImageNet preprocessing, and the channel statistics of the usual datasets."""

from typing import Any

from torchvision import transforms

from shardsmith.core.errors import UsageError
from shardsmith.images import cifar
from shardsmith.readers.torch.colour import ColorJitter, Lighting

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

_IMAGENET_EIGVAL = (0.2175, 0.0188, 0.0045)
_IMAGENET_EIGVEC = (
    (-0.5675, 0.7192, 0.4009),
    (-0.5808, -0.0045, -0.8140),
    (-0.5836, -0.6948, 0.4203),
)


def transform_imagenet(
    size: int = -1,
    augment: bool = False,
    from_tensor: bool = False,
    normalize: bool = True,
    rrc: bool = True,
    rrc_size: int = -1,
) -> tuple[transforms.Compose, transforms.Compose]:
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
    cast = [] if from_tensor else [transforms.ToTensor()]
    crop = (rrc_size if rrc_size > 0 else size) if rrc and size >= 0 else None
    augmentation = _augmentation(crop) if augment else []
    scale = [transforms.Normalize(MEANS["imagenet"], STDS["imagenet"])] if normalize else []
    return (
        transforms.Compose([*train, *cast, *augmentation, *scale]),
        transforms.Compose([*test, *cast, *scale]),
    )


def _augmentation(crop: int | None) -> list[Any]:
    return [
        *([transforms.RandomResizedCrop(crop, scale=(0.5, 1.0))] if crop else []),
        transforms.RandomHorizontalFlip(),
        ColorJitter(0.4, 0.4, 0.4),
        Lighting(0.1, _IMAGENET_EIGVAL, _IMAGENET_EIGVEC),
    ]
