"""IDC's `load_resized_data`, for a tree of images or what `imagefolder` made of one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torchvision import transforms

from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.progress import log
from shardsmith.formats.folder.flat import find_labels, labelled_by
from shardsmith.formats.folder.source import find_root
from shardsmith.formats.series import split_folders
from shardsmith.readers.torch.datasets import ShardDataset
from shardsmith.readers.torch.folder import ImageFolder
from shardsmith.readers.torch.loaders import MultiEpochsDataLoader
from shardsmith.readers.torch.preload import Transform, worker_count
from shardsmith.readers.torch.transforms import MEANS, STDS, transform_imagenet
from shardsmith.sidecars.manifest import MANIFEST
from shardsmith.storage.walk import Listing, contents, walk

_VAL_BATCH = 64
_VAL_WORKERS = 4


def load_resized_data(args: Any) -> tuple[ImageFolder | ShardDataset, MultiEpochsDataLoader]:
    """The training set at ``args.size``, and an unshuffled, normalised validation loader.

    Training images are uint8 with ``args.load_memory``, and otherwise float from 0 to 1. If
    ``args.data_path`` is what `imagefolder` built, its classes and size hold, not those of args.
    """
    if args.dataset != "imagenet":
        raise UsageError(
            f"args.dataset is {args.dataset!r}, but only 'imagenet', which stands for any tree "
            "of class folders, is read here."
        )
    path = Path(args.data_path).expanduser()
    train, val = (
        _from_built_dataset(path, args)
        if (path / MANIFEST).exists()
        else _from_class_folders(find_root(path), args)
    )
    workers = min(_VAL_WORKERS, worker_count())
    return train, MultiEpochsDataLoader(val, _VAL_BATCH, shuffle=False, num_workers=workers)


def _from_built_dataset(path: Path, args: Any) -> tuple[ShardDataset, ShardDataset]:
    to_float = transforms.ToTensor()
    train = ShardDataset(path, transform=None if args.load_memory else to_float)
    if (train.nclass, train.dataset.image_shape) != (args.nclass, (args.size, args.size, 3)):
        log.warning(
            "%s: is used as it was built, with %d classes and the shape %s, not as args has it.",
            *(path, train.nclass, train.dataset.image_shape),
        )
    normalise = transforms.Normalize(MEANS["imagenet"], STDS["imagenet"])
    return train, ShardDataset(path, "val", transform=transforms.Compose([to_float, normalise]))


def _from_class_folders(root: Path, args: Any) -> tuple[ImageFolder, ImageFolder]:
    folders = split_folders(root, contents(root))
    if not {"train", "val"} <= set(folders):
        raise DataError(f"{root}: needs both train/ and val/. Name the folder that holds them.")
    steps = [transforms.Resize(args.size), transforms.CenterCrop(args.size)]
    resize = transforms.Compose([*steps, transforms.PILToTensor()])
    as_float = transforms.Compose([resize, transforms.ConvertImageDtype(torch.float)])
    train = ImageFolder(
        root / folders["train"],
        transform=None if args.load_memory else as_float,
        load_memory=args.load_memory,
        load_transform=resize if args.load_memory else None,
        nclass=args.nclass,
        phase=args.phase,
        seed=args.dseed,
    )
    return train, _ValidationFolder(root / folders["val"], train, transform_imagenet(args.size)[1])


class _ValidationFolder(ImageFolder):
    """Has the training set's labels, even if it lacks a class or has no class folders."""

    def __init__(self, root: Path, train: ImageFolder, transform: Transform) -> None:
        self._classes = train.classes, train.class_to_idx
        super().__init__(root, transform)

    def find_subclasses(self, *_: int, **__: int) -> tuple[list[str], dict[str, int]]:
        return self._classes

    def _walk(self, wanted: Callable[[str], bool]) -> tuple[Listing, list[str]]:
        if contents(self._folder).folders not in ([], ["images"]):
            return super()._walk(wanted)
        labels = find_labels(self._folder.parent, self._folder.name)
        return labelled_by(labels, walk(self._folder, wanted))
