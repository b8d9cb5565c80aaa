"""Federated averaging (McMahan et al., 2017) in PyTorch, over the clients of a split.

python examples/torch_fedavg.py [DATASET]
"""

import copy
import json
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import transforms

from shardsmith.readers.torch import ShardDataset

DEFAULT = "data/shards/split/dirichlet"
ROUNDS = 15
TRANSFORM = transforms.Compose(
    [transforms.Resize((32, 32)), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
)


def new_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        # Unlike batch statistics, a group's do not depend on a client's mix of classes.
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def train(model: nn.Module, data: ShardDataset, seed: int) -> nn.Module:
    """One epoch."""
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.5)
    order = torch.Generator().manual_seed(seed)
    for images, labels in DataLoader(data, batch_size=8, shuffle=True, generator=order):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
    return model


@torch.no_grad()
def accuracy(model: nn.Module, data: ShardDataset) -> float:
    batches = DataLoader(data, batch_size=128)
    return sum(int((model(x).argmax(1) == y).sum()) for x, y in batches) / len(data)


def client_count(path: str) -> int:
    return len(json.loads(Path(path, "partition.json").read_text())["clients"])


def main(path: str = DEFAULT) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small to gain from more
    clients = [ShardDataset(path, "train", n, TRANSFORM) for n in range(client_count(path))]
    val = ShardDataset(path, "val", transform=TRANSFORM)
    shares = [len(data) / sum(map(len, clients)) for data in clients]
    model = new_model(val.nclass)
    for number in range(1, ROUNDS + 1):
        states = [train(copy.deepcopy(model), data, number).state_dict() for data in clients]
        weighted = list(zip(shares, states, strict=True))
        model.load_state_dict({k: sum(w * state[k] for w, state in weighted) for k in states[0]})
        score = accuracy(model, val)
        print(f"round {number}: accuracy {score:.0%}, chance {1 / val.nclass:.0%}")
    assert score > 4 / val.nclass, "the model should end well above chance"


if __name__ == "__main__":
    main(*sys.argv[1:])
