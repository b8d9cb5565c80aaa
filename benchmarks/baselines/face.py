"""Identities to clients with MXNet: a DataLoader reads every label, then records are copied."""

import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from mxnet import recordio
from mxnet.gluon.data import DataLoader

from benchmarks.baselines.arguments import run


class Labels:
    """The label of each image, by key from 1."""

    def __init__(self, folder: Path) -> None:
        self.records = open_records(folder, "r")
        self.count = int(recordio.unpack(self.records.read_idx(0))[0].label[0]) - 1

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> int:
        return int(recordio.unpack(self.records.read_idx(index + 1))[0].label)


def open_records(folder: Path, mode: str) -> recordio.MXIndexedRecordIO:
    return recordio.MXIndexedRecordIO(str(folder / "train.idx"), str(folder / "train.rec"), mode)


def split(source: Path, out: Path, cores: int, identities: int, clients: int) -> None:
    dataset = Labels(source)
    loader = DataLoader(dataset, batch_size=4096, num_workers=cores, batchify_fn=list)
    keys_of = defaultdict(list)
    for key, label in enumerate((label for batch in loader for label in batch), 1):
        keys_of[label].append(key)

    people = list(keys_of.values())
    random.Random(100).shuffle(people)
    pool = people[len(people) - len(people) // 2 :]
    chosen = [keys for keys in pool if 61 <= len(keys) <= 79][:identities]

    for client, places in enumerate(np.array_split(range(identities), clients)):
        folder = out / f"split_pretrain_{identities}" / f"client_{client:04d}"
        folder.mkdir(parents=True)
        writer, key = open_records(folder, "w"), 1
        for label, place in enumerate(places):
            for source_key in chosen[place]:
                _, image = recordio.unpack(dataset.records.read_idx(source_key))
                writer.write_idx(key, recordio.pack(recordio.IRHeader(0, label, key, 0), image))
                key += 1
        writer.write_idx(0, recordio.pack(recordio.IRHeader(0, [key, len(places)], 0, 0), image))
        writer.close()


if __name__ == "__main__":
    run(split)
