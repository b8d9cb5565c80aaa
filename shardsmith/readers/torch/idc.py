"""The functions that IDC's scripts call to open ImageNet and to save a grid of images.

``args`` is the namespace of IDC's own ``argument.py``. Its ``imagenet_dir`` (or ``data_path``,
which comes first) is a folder with train/ and val/, or an output of `shardsmith imagefolder`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import interpolate
from torchvision import transforms
from torchvision.utils import save_image

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.progress import log
from shardsmith.formats.folder.labels import by_class, find_labels
from shardsmith.formats.series import split_folders
from shardsmith.readers.torch.datasets import ShardDataset
from shardsmith.readers.torch.folder import ImageFolder
from shardsmith.readers.torch.loaders import MultiEpochsDataLoader
from shardsmith.readers.torch.preload import worker_count
from shardsmith.readers.torch.transforms import MEANS, STDS, transform_imagenet
from shardsmith.sidecars.manifest import MANIFEST
from shardsmith.storage.walk import Listing, contents, descend, list_files, require_folder, walk

_BATCH_SIZE = 128  # where args has none
_VAL_WORKERS = 4

TrainingSet = ImageFolder | ShardDataset


def load_resized_data(args: Any) -> tuple[TrainingSet, MultiEpochsDataLoader]:
    """The training set to condense, at ``args.size``, and a normalised validation loader.

    Training images are uint8 with ``args.load_memory``, and otherwise float from 0 to 1.
    """
    path = _imagenet_path(args)
    if _is_built(path):
        train, val = _open_built(path, args)
        train.transform = None if args.load_memory else transforms.ToTensor()
        return train, _val_loader(val, args)
    steps = [transforms.Resize(args.size), transforms.CenterCrop(args.size)]
    resize = transforms.Compose([*steps, transforms.PILToTensor()])
    as_float = transforms.Compose([resize, transforms.ConvertImageDtype(torch.float)])
    train_root, val_root = _split_roots(path)
    folder = ImageFolder(
        train_root,
        transform=None if args.load_memory else as_float,
        load_memory=args.load_memory,
        load_transform=resize if args.load_memory else None,
        nclass=args.nclass,
        phase=args.phase,
        seed=args.dseed,
    )
    return folder, _val_loader(_ValidationFolder(val_root, folder, args.size), args)


def load_data(args: Any) -> tuple[TrainingSet, MultiEpochsDataLoader, MultiEpochsDataLoader, int]:
    """The training set, a shuffled loader of it, a validation loader and the number of classes.

    All images are normalised, and ``args.augment`` augments those for training.
    """
    path = _imagenet_path(args)
    train: TrainingSet
    val: TrainingSet
    if _is_built(path):
        if args.ipc > 0:
            raise UsageError(
                f"{path}: is used as it was built, so ipc {args.ipc} cannot apply. "
                f"Leave ipc out, and build with --per-class {args.ipc}."
            )
        train, val = _open_built(path, args)
        size = (train.dataset.image_shape or [args.size])[0]
        train.transform = transform_imagenet(size, args.augment)[0]
    else:
        train_root, val_root = _split_roots(path)
        train = ImageFolder(
            train_root,
            transform_imagenet(args.size, args.augment)[0],
            load_memory=args.load_memory,
            nclass=args.nclass,
            slct_type=args.slct_type,
            ipc=args.ipc,
            seed=args.dseed,
        )
        val = _ValidationFolder(val_root, train, args.size, args.load_memory)
    loader = MultiEpochsDataLoader(
        train,
        args.batch_size,
        shuffle=True,
        num_workers=args.workers,
        pin_memory=torch.cuda.is_available(),
    )
    return train, loader, _val_loader(val, args), train.nclass


def save_img(
    save_dir: StrPath,
    img: torch.Tensor,
    unnormalize: bool = True,
    max_num: int = 200,
    size: int = 64,
    nrow: int = 10,
    dataname: str = "imagenet",
) -> None:
    """Write the first ``max_num`` images of a batch to the file ``save_dir``, ``nrow`` to a row.

    Images wider than ``size`` are shrunk to it. ``unnormalize`` undoes the normalisation of the
    dataset called ``dataname``.
    """
    images = img[:max_num].detach().cpu()
    if unnormalize:
        mean, std = (torch.tensor(each[dataname]).view(-1, 1, 1) for each in (MEANS, STDS))
        images = images * std + mean
    if images.shape[-1] > size:
        images = interpolate(images, size)
    save_image(images.clamp(0, 1), save_dir, nrow=nrow)


def _imagenet_path(args: Any) -> Path:
    if args.dataset != "imagenet":
        raise UsageError(
            f"args.dataset is {args.dataset!r}, but only 'imagenet', which stands for any tree "
            "of class folders, is read here."
        )
    path = getattr(args, "data_path", None) or getattr(args, "imagenet_dir", None)
    if not path:
        raise UsageError("args names no data. Set imagenet_dir to the folder with train/ and val/.")
    return Path(path).expanduser()


def _is_built(path: Path) -> bool:
    return (path / MANIFEST).exists()


def _open_built(path: Path, args: Any) -> tuple[ShardDataset, ShardDataset]:
    """The plain training set and the normalised validation set, in the build's classes and size."""
    train = ShardDataset(path)
    if (train.nclass, train.dataset.image_shape) != (args.nclass, (args.size, args.size, 3)):
        log.warning(
            "%s: is used as it was built, with %d classes and the shape %s, not as args has it.",
            *(path, train.nclass, train.dataset.image_shape),
        )
    normalise = transforms.Normalize(MEANS["imagenet"], STDS["imagenet"])
    val_transform = transforms.Compose([transforms.ToTensor(), normalise])
    return train, ShardDataset(path, "val", transform=val_transform)


def _split_roots(path: Path) -> tuple[Path, Path]:
    """The training folder and the validation folder of a tree."""
    require_folder(path, "a folder of classes")
    root = descend(path, lambda at, found: "train" in split_folders(at, found)) or path
    folders = split_folders(root, contents(root))
    if not {"train", "val"} <= set(folders):
        raise DataError(f"{root}: needs both train/ and val/. Name the folder that holds them.")
    return root / folders["train"], root / folders["val"]


def _val_loader(dataset: TrainingSet, args: Any) -> MultiEpochsDataLoader:
    batch_size = max(1, getattr(args, "batch_size", _BATCH_SIZE) // 2)
    return MultiEpochsDataLoader(dataset, batch_size, num_workers=min(_VAL_WORKERS, worker_count()))


class _ValidationFolder(ImageFolder):
    """Has the training set's labels, even if it lacks a class or has no class folders."""

    def __init__(
        self, root: Path, train: ImageFolder, size: int, load_memory: bool = False
    ) -> None:
        self._classes = train.classes, train.class_to_idx
        super().__init__(root, transform_imagenet(size)[1], load_memory=load_memory)

    def find_subclasses(self, *_: int, **__: int) -> tuple[list[str], dict[str, int]]:
        return self._classes

    def _walk(self, wanted: Callable[[str], bool]) -> tuple[Listing, list[str]]:
        if contents(self._folder).folders not in ([], ["images"]):
            return super()._walk(wanted)
        labels = find_labels(self._folder.parent, self._folder)
        listing = walk(self._folder, wanted)
        rejected = list(listing.rejected)
        found = by_class(labels, listing.names, rejected)
        names = [name for own in found.values() for name in own]
        classes = [name for name, own in found.items() for _ in own]
        return list_files(self._folder, names, rejected), classes
