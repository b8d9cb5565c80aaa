"""What the class loaders share: the samples of each class, and the next batch of them."""

from typing import Any

import numpy as np
import torch

from shardsmith.core.errors import DataError, UsageError
from shardsmith.readers.torch.samplers import ClassBatchSampler, check_batch_size, empty_class
from shardsmith.readers.torch.tensors import as_tensor


def checked_targets(dataset: Any) -> torch.Tensor:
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


class ByClass:
    """The attributes of a class loader, under the names that IDC's code reads."""

    nclass: int
    cls_idx: list[list[int]]
    class_sampler: ClassBatchSampler
    cls_targets: torch.Tensor

    def _group(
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
            raise DataError(empty_class(c))
        return self.cls_idx[c][:ipc] if ipc > 0 else next(self.class_sampler.samplers[c])
