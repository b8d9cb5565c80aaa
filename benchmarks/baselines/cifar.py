"""Worker pickles with Gluon: a DataLoader with the transforms, in batches of 10."""

import pickle
import random
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.gluon.data import ArrayDataset, DataLoader
from mxnet.gluon.data.vision import transforms

from benchmarks.baselines.arguments import run

OFFSETS = random.Random(0)
NORMALISE = [
    transforms.ToTensor(),
    transforms.Normalize([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]),
]


def load(source: Path, pattern: str) -> Any:
    """What Gluon's CIFAR10 holds. That class would download over files with another checksum."""
    files = sorted(source.rglob(pattern))
    rows = np.concatenate([np.fromfile(file, np.uint8) for file in files]).reshape(-1, 3073)
    images = rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return ArrayDataset(mx.nd.array(images, dtype="uint8"), rows[:, 0].astype(np.int32))


def pad_and_crop(image: Any) -> Any:
    padded = np.zeros((40, 40, 3), np.uint8)
    padded[4:36, 4:36] = image.asnumpy()
    top, left = OFFSETS.randint(0, 8), OFFSETS.randint(0, 8)
    return mx.nd.array(padded[top : top + 32, left : left + 32], dtype="uint8")


def save(path: Path, batches: list[Any]) -> None:
    arrays = [np.concatenate(column) for column in zip(*batches, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        pickle.dump(pickle.dumps(arrays, 4), file, 4)


def split(source: Path, out: Path, cores: int, clients: int) -> None:
    def batches(dataset: Any, order: Any) -> list[Any]:
        loader = DataLoader(dataset, 10, sampler=order, last_batch="keep", num_workers=cores)
        return [(x.asnumpy(), y.asnumpy()) for x, y in loader]

    train = load(source, "data_batch_*.bin").transform_first(pad_and_crop)
    train = train.transform_first(
        transforms.Compose([transforms.RandomFlipLeftRight(), *NORMALISE])
    )
    test = load(source, "test_batch.bin").transform_first(transforms.Compose(NORMALISE))
    shuffled = batches(train, np.random.RandomState(0).permutation(len(train)).tolist())
    held, folder = round(len(shuffled) / 20), out / f"dataset_split_{clients}"
    for client in range(clients):
        save(folder / "train" / f"train_data_{client:03d}.pkl", shuffled[held + client :: clients])
    save(folder / "val" / "val_data.pkl", shuffled[:held])
    save(folder / "val" / "test_data.pkl", batches(test, range(len(test))))


if __name__ == "__main__":
    run(split)
