"""MXNet reads a face client and a CIFAR worker: first on its own, then through `ShardDataset`.

python examples/mxnet_clients.py [FACE_DATASET [CIFAR_DATASET]]
"""

import pickle
import sys
from pathlib import Path

import mxnet as mx
from mxnet.gluon.data import ArrayDataset, DataLoader
from mxnet.gluon.data.vision.transforms import ToTensor

from shardsmith.readers.mxnet import ShardDataset

FACES = "data/shards/face/pretrain/split_pretrain_20"
CIFAR = "data/shards/cifar/default/dataset_split_4"


def read_face_client(path: str) -> None:
    stem = Path(path, "client_0000", "train")
    records = mx.recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "r")
    end, identities = map(int, mx.recordio.unpack(records.read_idx(0))[0].label[:2])
    labels = [int(mx.recordio.unpack(records.read_idx(key))[0].label) for key in range(1, end)]
    assert sorted(set(labels)) == list(range(identities))

    batches = list(DataLoader(ShardDataset(path, client=0).transform_first(ToTensor()), 16))
    assert [label for _, some in batches for label in some.asnumpy()] == labels
    print(f"face client 0: {len(labels)} images of {identities} people in {len(batches)} batches")


def read_cifar_worker(path: str) -> None:
    with Path(path, "train", "train_data_000.pkl").open("rb") as file:
        images, labels = pickle.loads(pickle.load(file))
    theirs = DataLoader(ArrayDataset(images, labels), 10)
    ours = DataLoader(ShardDataset(path, client=0), 10)
    for (planes, label), (pixels, same_label) in zip(theirs, ours, strict=True):
        assert (planes.asnumpy() == pixels.transpose((0, 3, 1, 2)).asnumpy()).all()
        assert label.asnumpy().tolist() == same_label.asnumpy().tolist()
    print(f"CIFAR worker 0: {len(labels)} images in {len(theirs)} batches")


def main(faces: str = FACES, cifar: str = CIFAR) -> None:
    read_face_client(faces)
    read_cifar_worker(cifar)


if __name__ == "__main__":
    main(*sys.argv[1:])
