"""Decode a folder once with torchvision, in one process, and pickle it."""

import pickle
from pathlib import Path

import torch
from torchvision import datasets, transforms

from benchmarks.baselines.arguments import run


def decode(source: Path, out: Path, _cores: int, size: int) -> None:
    steps = [transforms.Resize(size), transforms.CenterCrop(size), transforms.PILToTensor()]
    dataset = datasets.ImageFolder(source, transforms.Compose(steps))
    pictures = torch.stack([picture for picture, _ in dataset])
    with (out / "train.pkl").open("wb") as file:
        pickle.dump((pictures.numpy(), dataset.targets), file, pickle.HIGHEST_PROTOCOL)


if __name__ == "__main__":
    run(decode)
