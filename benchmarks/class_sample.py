"""Time class_sample on the CPU beside stacking a list of tensors, and print the seconds as JSON.

Needs PyTorch. Run: python -m benchmarks.class_sample SIDE PER_CLASS BATCH_SIZE CALLS REPEATS
"""

import json
import random
import sys
import time

import torch

from shardsmith.readers.torch import ClassMemDataLoader

CLASSES = 10


class Stacked:
    """A list of uint8 images, which serves a class's batch by stacking them."""

    nclass = CLASSES

    def __init__(self, side: int, per_class: int, batch_size: int) -> None:
        generator = torch.Generator().manual_seed(0)
        self.targets = [index % CLASSES for index in range(CLASSES * per_class)]
        self.images = [
            torch.randint(256, (3, side, side), dtype=torch.uint8, generator=generator)
            for _ in self.targets
        ]
        self.batch_size, self.rng = batch_size, random.Random(0)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.images[index], self.targets[index]

    def class_sample(self, c: int, ipc: int = -1) -> tuple[torch.Tensor, torch.Tensor]:
        own = range(c, len(self), CLASSES)
        indices = own[:ipc] if ipc > 0 else self.rng.sample(own, self.batch_size)
        data = torch.stack([self.images[index] for index in indices])
        return data.float().div_(255), torch.full((len(indices),), c)


def main() -> None:
    side, per_class, batch_size, calls, repeats = map(int, sys.argv[1:])
    stacked = Stacked(side, per_class, batch_size)
    loader = ClassMemDataLoader(stacked, batch_size, device="cpu")
    for c in range(CLASSES):
        ours, theirs = loader.class_sample(c, batch_size), stacked.class_sample(c, batch_size)
        if not all(map(torch.equal, ours, theirs)):
            raise SystemExit(f"the batches of class {c} differ")
    sides = {"shardsmith": loader.class_sample, "baseline": stacked.class_sample}
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, class_sample in sides.items():
            start = time.perf_counter()
            for call in range(calls):
                class_sample(call % CLASSES)
            times[name].append(time.perf_counter() - start)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
