"""PyTorch readers, with stand-ins for the data module of IDC (Kim et al., ICML 2022).

All randomness is drawn from PyTorch's default generator, so ``torch.manual_seed`` repeats a run.
Nothing here sets a seed.
"""

from shardsmith.core.errors import MissingExtraError

try:
    from shardsmith.readers.torch.datasets import ShardDataset, TensorDataset
    from shardsmith.readers.torch.folder import ImageFolder
    from shardsmith.readers.torch.idc import load_data, load_resized_data, save_img
    from shardsmith.readers.torch.loaders import (
        ClassDataLoader,
        ClassMemDataLoader,
        ClassMemDataLoader_indices,
        ClassPartMemDataLoader,
        MultiEpochsDataLoader,
    )
    from shardsmith.readers.torch.samplers import ClassBatchSampler
    from shardsmith.readers.torch.transforms import (
        MEANS,
        STDS,
        ColorJitter,
        Lighting,
        transform_cifar,
        transform_fashion,
        transform_imagenet,
        transform_mnist,
        transform_svhn,
    )
except ModuleNotFoundError as error:
    if error.name not in ("torch", "torchvision"):
        raise
    raise MissingExtraError.of(error.name, "torch") from None

__all__ = [
    "MEANS",
    "STDS",
    "ClassBatchSampler",
    "ClassDataLoader",
    "ClassMemDataLoader",
    "ClassMemDataLoader_indices",
    "ClassPartMemDataLoader",
    "ColorJitter",
    "ImageFolder",
    "Lighting",
    "MultiEpochsDataLoader",
    "ShardDataset",
    "TensorDataset",
    "load_data",
    "load_resized_data",
    "save_img",
    "transform_cifar",
    "transform_fashion",
    "transform_imagenet",
    "transform_mnist",
    "transform_svhn",
]
