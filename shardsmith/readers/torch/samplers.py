"""Batch samplers: lists of sample indices, for one epoch or without end."""

from collections.abc import Iterable, Iterator, Sequence

import torch

from shardsmith.core.errors import DataError, UsageError


def check_batch_size(batch_size: object) -> int:
    if not isinstance(batch_size, int) or batch_size < 1:
        raise UsageError(f"batch_size is {batch_size!r}. Give a whole number, 1 or more.")
    return batch_size


class ShuffledBatches:
    """One pass over the indices, in a new order each time that it is iterated."""

    def __init__(self, indices: Sequence[int], batch_size: int, drop_last: bool) -> None:
        self.indices = torch.as_tensor(indices, dtype=torch.long, device="cpu")
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __len__(self) -> int:
        full, rest = divmod(len(self.indices), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        order = self.indices[torch.randperm(len(self.indices), device="cpu")].tolist()
        starts = range(0, len(self) * self.batch_size, self.batch_size)
        return iter([order[start : start + self.batch_size] for start in starts])


class RepeatedBatches(Iterator[list[int]]):
    """Iterate ``batches`` again and again. If it has none, raise with the message ``if_empty``."""

    def __init__(self, batches: Iterable[list[int]], if_empty: str) -> None:
        self._batches = batches
        self._if_empty = if_empty
        self._pass: Iterator[list[int]] = iter(())

    def __next__(self) -> list[int]:
        batch = next(self._pass, None)
        if batch is None:
            self._pass = iter(self._batches)
            batch = next(self._pass, None)
        if batch is None:
            raise DataError(self._if_empty)
        return batch


def no_batch_message(samples: int, batch_size: int) -> str:
    fix = " Lower batch_size, or turn drop_last off." if samples else ""
    return f"The dataset's {samples:,} samples give no batch of {batch_size:,} to draw.{fix}"


def empty_class_message(label: int) -> str:
    return f"Class {label} has no samples in this dataset. Skip classes whose cls_idx is empty."


class ClassBatchSampler:
    """Batches of one class each.

    ``samplers[c]`` is an endless iterator over class c, reshuffled on each pass; a class smaller
    than ``batch_size`` comes whole. Iterating the sampler itself visits the classes in turn, for
    ever, passing over those with no samples (a federated client often lacks some).
    """

    def __init__(
        self, cls_idx: Sequence[Sequence[int]], batch_size: int, drop_last: bool = True
    ) -> None:
        check_batch_size(batch_size)
        self.samplers = [
            RepeatedBatches(
                ShuffledBatches(indices, min(len(indices), batch_size) or 1, drop_last),
                empty_class_message(label),
            )
            for label, indices in enumerate(cls_idx)
        ]
        self._present = [label for label, indices in enumerate(cls_idx) if len(indices)]

    def __len__(self) -> int:
        return len(self.samplers)

    def __iter__(self) -> Iterator[list[int]]:
        while self._present:
            for label in self._present:
                yield next(self.samplers[label])
