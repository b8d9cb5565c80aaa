"""Small datasets whose images say which sample they are. Spawned workers import them."""

import os

import numpy as np
import torch
from torchvision import transforms

from tests.support.known_images import as_bytes

# Classes of 11, 7, 2 and no samples, interleaved.
LABELS = [0, 1, 0, 2, 0, 1, 0, 1, 0, 0, 1, 2, 0, 1, 0, 0, 1, 0, 1, 0]
MEMBERS = [[i for i, label in enumerate(LABELS) if label == c] for c in range(4)]
EVERY_SAMPLE = list(range(len(LABELS)))


class Numbered:
    """Every pixel of sample i is i."""

    nclass = 4

    def __init__(self, dtype=torch.uint8, targets=LABELS):
        self.dtype = dtype
        self.targets = targets
        self.reads = 0

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        self.reads += 1
        return torch.full((3, 2, 2), index, dtype=self.dtype), self.targets[index]


class Whole(Numbered):
    """Offers the pixels that it is given in one piece."""

    def __init__(self, pixels):
        super().__init__()
        self.pixels = pixels

    def all_pixels(self):
        return self.pixels


class Noisy(Numbered):
    """Randomly augmented."""

    def __getitem__(self, index):
        return torch.rand(3, 2, 2) + index, self.targets[index]


class Witnessed(Numbered):
    """In place of its label, a sample has the id of the process that read it."""

    def __getitem__(self, index):
        return super().__getitem__(index)[0], os.getpid()


def numbered_pixels():
    return np.arange(len(LABELS), dtype=np.uint8).repeat(12).reshape(-1, 3, 2, 2)


def numbers(data):
    """Which samples of a uint8 dataset a converted batch holds."""
    assert data.dtype == torch.float32
    return (data[:, 0, 0, 0] * 255).round().long().tolist()


def labelled_numbers(batches):
    """The samples in these batches, in order, each checked against its label."""
    seen = []
    for data, target, *_ in batches:
        assert target.dtype == torch.long
        assert target.tolist() == [LABELS[i] for i in numbers(data)]
        seen += numbers(data)
    return seen


def resize(size, library=transforms, **settings):
    """torchvision's way to a square uint8 tensor."""
    steps = [library.Resize(size, **settings), library.CenterCrop(size), library.PILToTensor()]
    return library.Compose(steps)


def exactly(samples):
    """Pairs of an image and a label, in a form that compares exactly."""
    return as_bytes((x.numpy() if torch.is_tensor(x) else x, y) for x, y in samples)
