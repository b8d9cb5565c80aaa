"""Decode a folder once with torchvision, in one process, and pickle it."""

import pickle
from pathlib import Path

import torch
from torchvision import datasets, transforms

from benchmarks.baselines.arguments import run


def decode(source: Path, out: Path, _cores: int, size: int) -> None:
    steps = [transforms.Resize(size), transforms.CenterCrop(size), transforms.PILToTensor()]
    dataset = datasets.ImageFolder(source, transforms.Compose(steps))
    images = torch.stack([image for image, _ in dataset])
    with (out / "train.pkl").open("wb") as file:
        pickle.dump((images.numpy(), dataset.targets), file, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    run(decode)
