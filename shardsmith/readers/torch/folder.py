"""A class subset of an ImageFolder tree, with the arguments and attributes of IDC's."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.datasets import DatasetFolder, VisionDataset
from torchvision.datasets.folder import IMG_EXTENSIONS, is_image_file

from shardsmith.core.coerce import StrPath
from shardsmith.core.errors import DataError, UsageError, inline, located
from shardsmith.core.filetypes import is_ignored
from shardsmith.core.index import ClassName, SampleIndex
from shardsmith.core.progress import log
from shardsmith.policy.classes import select_classes, training_rows
from shardsmith.readers.torch.preload import Loader, Transform, default_loader, preload
from shardsmith.storage.walk import Listing, contents, nothing_found, require_folder, walk
from shardsmith.tables.class_list import read_class_file

_ALL_CLASSES_FROM = 1000
_IDC_CLASS_LIST = Path("misc/class100.txt")  # relative, since IDC runs from its checkout


class ImageFolder(DatasetFolder):
    """torchvision's ``ImageFolder``, limited to the classes that IDC would choose.

    Labels, order, extensions and pixels follow torchvision, not shardsmith's own pipelines.
    ``nclass`` of 1000 or more means all, and ``ipc`` above 0 keeps the first so many of each
    class. ``load_memory`` applies ``load_transform`` once and holds the results in ``imgs``.
    """

    def __init__(
        self,
        root: StrPath,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Loader = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        load_memory: bool = False,
        load_transform: Transform = None,
        nclass: int = 100,
        phase: int = 0,
        slct_type: str = "random",
        ipc: int = -1,
        seed: int = -1,
    ) -> None:
        if ipc > 0 and slct_type != "random":
            raise UsageError(f"slct_type is {slct_type!r}, but the only one is 'random'.")
        # DatasetFolder's own would walk every class of the tree.
        VisionDataset.__init__(self, root, transform=transform, target_transform=target_transform)
        self.loader, self.load_memory, self.load_transform = loader, load_memory, load_transform
        self.extensions = None if is_valid_file else IMG_EXTENSIONS
        self._folder, self._is_valid_file = Path(root).expanduser(), is_valid_file
        self.classes, self.class_to_idx = self.find_subclasses(nclass, phase, seed)
        self.nclass = len(self.classes)
        listing, self.targets = self._list_samples(ipc)
        paths = map(self._path, listing.names)
        self.samples = list(zip(paths, self.targets, strict=True))
        self.imgs: Any = self.samples
        if load_memory:
            self.imgs = preload(listing, repr((self.classes, ipc)), loader, load_transform)

    def find_subclasses(
        self, nclass: int = 100, phase: int = 0, seed: int = 0
    ) -> tuple[list[str], dict[str, int]]:
        """The chosen folders in label order, and the label of each.

        They are slice number ``phase`` of a list of classes that ``seed`` decides.
        """
        if nclass < 1 or phase < -1 or not -1 <= seed < 2**32:
            raise UsageError(
                f"nclass is {nclass}, phase {phase} and seed {seed}, but they must be at least "
                "1, -1 and -1, and the seed below 2**32."
            )
        phase, seed = max(phase, 0), max(seed, 0)  # IDC's arguments say -1 for "not given"
        require_folder(self._folder, "a folder of classes")
        names = self._class_names()
        count = None if nclass >= _ALL_CLASSES_FROM else nclass
        with located(self._folder):
            chosen = _from_idc_list(names, count, phase) if count and seed == 0 else None
            if chosen is None:
                known = {label: ClassName(name) for label, name in enumerate(names)}
                chosen = [names[n] for n in select_classes(known, None, count, phase, seed)]
        return chosen, {name: label for label, name in enumerate(chosen)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        sample = self.imgs[index] if self.load_memory else self.loader(self.samples[index][0])
        if self.transform is not None:
            # A transform that works in place must not reach the next epoch.
            sample = self.transform(sample.clone() if torch.is_tensor(sample) else sample)
        target = self.targets[index]
        return sample, self.target_transform(target) if self.target_transform else target

    def all_pixels(self) -> torch.Tensor | None:
        """Every image in one array, or None if they are not held that way."""
        return self.imgs if torch.is_tensor(self.imgs) and self.transform is None else None

    def _path(self, name: str) -> str:
        """Spelt as torchvision spells it."""
        return os.path.join(os.path.expanduser(self.root), name)  # noqa: PTH111, PTH118

    def _class_names(self) -> list[str]:
        """Every folder, less a hidden one without images, which torchvision would refuse."""
        found, is_valid = contents(self._folder), self._is_valid_file or is_image_file
        hidden = (walk(self._folder, bool, [name], shows_hidden=True) for name in found.ignored)
        used = [any(map(is_valid, map(self._path, each.names))) for each in hidden]
        return sorted([*found.folders, *itertools.compress(found.ignored, used)])

    def _walk(self, wanted: Callable[[str], bool]) -> tuple[Listing, list[str]]:
        """The files, and the class of each."""
        present = [name for name in sorted(self.classes) if (self._folder / name).is_dir()]
        listing = walk(self._folder, wanted, present, shows_hidden=True)
        return listing, [name.partition("/")[0] for name in listing.names]

    def _list_samples(self, ipc: int) -> tuple[Listing, list[int]]:
        """The files that are samples, and the label of each."""
        is_valid_file = self._is_valid_file
        listing, classes = self._walk(bool if is_valid_file else is_image_file)
        for bad in listing.rejected:
            if not is_valid_file or is_valid_file(self._path(bad.item)):
                raise DataError(f"{self._path(bad.item)}: {bad.reason}")
        labels = np.array([self.class_to_idx.get(name, -1) for name in classes], np.int64)
        if is_valid_file:
            labels[[not is_valid_file(self._path(name)) for name in listing.names]] = -1
        if not (labels >= 0).any():
            raise nothing_found(self._folder, "folders of images")
        named = dict(enumerate(map(ClassName, self.classes)))
        splits = {"train": range(len(labels))}
        table = SampleIndex(path=self._folder, labels=labels, splits=splits, classes=named)
        with located(self._folder):
            rows = training_rows(table, range(self.nclass), ipc if ipc > 0 else None)
        if absent := [self.classes[n] for n in np.setdiff1d(range(self.nclass), labels)]:
            log.warning("%s: has no images of %s.", self._folder, inline(absent, 8))
        taken = listing.take(rows)
        if hidden := [name for name in taken.names if any(map(is_ignored, name.split("/")))]:
            log.warning(
                "%s: hidden files count as samples, as in torchvision: %s.",
                *(self._folder, inline(hidden, 3)),
            )
        return taken, labels[rows].tolist()


def _from_idc_list(folders: list[str], count: int, phase: int) -> list[str] | None:
    """That slice of an IDC checkout's class list; None without a list, or for other classes."""
    if not _IDC_CLASS_LIST.is_file():
        return None
    listed = read_class_file(_IDC_CLASS_LIST)
    if set(listed).isdisjoint(folders):
        return None
    chosen = listed[count * phase : count * (phase + 1)]
    if len(chosen) < count:
        problem = f"nclass {count} at phase {phase} goes past the {len(listed)} classes of"
    elif absent := sorted(set(chosen).difference(folders)):
        problem = f"has no folder for {inline(absent, 3)} of"
    else:
        return chosen
    # Choosing otherwise could give train/ and val/ different classes under the same labels.
    raise DataError(
        f"{problem} {_IDC_CLASS_LIST}, which the seed 0 follows. "
        "Change the list, or give a seed (dseed) above 0 to draw from the folders instead."
    )
