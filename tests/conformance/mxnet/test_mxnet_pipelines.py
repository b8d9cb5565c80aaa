"""MXNet reads what the pipelines write, and they read what it writes."""

import pickle
import struct

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon.data import ArrayDataset, DataLoader
from mxnet.gluon.data.vision import transforms

from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.face import face
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers.mxnet import ShardDataset
from tests.support.examples import run_example
from tests.support.files import json_of
from tests.support.image_bytes import noise, saved
from tests.support.known_images import FORMATS, QUIETLY, as_bytes

PRESETS = {
    "pretrain": {"identities": 20, "min_images": 8},
    "federated": {"identities": 12, "min_images": 10, "probe_images": 4},
}


def read_with_mxnet(rec):
    """Record 0's labels, and each image with its label, as FedFR's trainer finds them."""
    file = mx.recordio.MXIndexedRecordIO(str(rec.with_suffix(".idx")), str(rec), "r")
    zero = [int(each) for each in mx.recordio.unpack(file.read_idx(0))[0].label]
    records = (mx.recordio.unpack(file.read_idx(key)) for key in range(1, zero[0]))
    return zero, [(data, int(header.label)) for header, data in records]


@pytest.mark.parametrize(("preset", "files"), [("pretrain", 4), ("federated", 6)])
def test_mxnet_reads_every_face_file(sample, tmp_path, preset, files):
    options = {"preset": preset, "clients": 4, "max_images": 16, **PRESETS[preset], **QUIETLY}
    face(sample / "faces", tmp_path, **options)
    person_in = dict(read_with_mxnet(sample / "faces/train.rec")[1])
    recs = sorted(tmp_path.rglob("*.rec"))
    assert len(recs) == files
    for rec in recs:
        client = int(rec.parent.name[-4:]) if rec.parent.name.startswith("client") else None
        classes = json_of(tmp_path / rec.relative_to(tmp_path).parts[0] / "classes.json")
        people = {each["label"]: each["source"] for each in classes if each.get("client") == client}
        zero, images = read_with_mxnet(rec)
        assert zero[:2] == [len(rec.with_suffix(".idx").read_text().splitlines()), len(people)]
        assert {label for _, label in images} == set(people)
        assert all(person_in[data] == people[label] for data, label in images)
        assert all(mx.image.imdecode(data).shape[2] == 3 for data, _ in images)


def test_a_record_in_parts_goes_from_mxnet_through_face_and_back(tmp_path):
    images = [saved(noise(4, 4, seed=seed)) for seed in range(4)]
    images[2] += bytes(-len(images[2]) % 4) + struct.pack("<I", 0xCED7230A) * 2 + b"tail"
    file = mx.recordio.MXIndexedRecordIO(*(str(tmp_path / f"a.{x}") for x in ("idx", "rec")), "w")
    for key, data in enumerate(images):
        file.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, 7, key, 0), data))
    file.close()
    options = {"identities": 1, "clients": 1, "min_images": 1, "pool": "all", **QUIETLY}
    face(tmp_path / "a.rec", tmp_path / "out", **options)
    _, found = read_with_mxnet(tmp_path / "out/split_pretrain_1/client_0000/train.rec")
    assert found == [(data, 0) for data in images]
    assert ShardDataset(tmp_path / "out").dataset.encoded(2) == images[2]


@pytest.mark.parametrize(("array_type", "kind"), [("numpy", np.ndarray), ("mxnet", mx.nd.NDArray)])
def test_worker_pickles_feed_gluon_and_equal_its_transforms(sample, tmp_path, array_type, kind):
    cifar(sample / "cifar", tmp_path, clients=4, array_type=array_type, **QUIETLY)
    fed = {}
    for path in tmp_path.rglob("*.pkl"):
        with path.open("rb") as file:
            x, y = pickle.loads(pickle.load(file))
        assert (type(x), type(y), x.dtype, y.dtype) == (kind, kind, np.float32, np.int32)
        columns = zip(*DataLoader(ArrayDataset(x, y), 64), strict=True)
        fed[path.stem] = [mx.nd.concat(*column, dim=0).asnumpy() for column in columns]
    records = np.fromfile(sample / "cifar/cifar-10-batches-bin/test_batch.bin", np.uint8)
    records = records.reshape(-1, 3073)
    pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    normalise = transforms.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))
    expected = normalise(transforms.ToTensor()(mx.nd.array(pixels, dtype="uint8")))
    x, y = fed.pop("test_data")
    assert x.tobytes() == expected.asnumpy().tobytes()
    assert y.tolist() == records[:, 0].tolist()
    assert np.bincount(np.concatenate([y for _, y in fed.values()])).tolist() == [200] * 10


def test_mxnet_reads_each_client_of_a_split(made):
    for client, expected in enumerate(made.clients):
        _, found = read_with_mxnet(made.root / f"recordio/client_{client:04d}/train.rec")
        decoded = [(mx.image.imdecode(data).asnumpy(), label) for data, label in found]
        assert as_bytes(decoded) == as_bytes(expected)


def test_gluons_record_dataset_reads_the_plain_layout(made, tmp_path):
    split(made.root / "tree", tmp_path / "out", format="recordio", layout="plain", **QUIETLY)
    dataset = mx.gluon.data.vision.ImageRecordDataset(str(tmp_path / "out/train.rec"))
    found = (dataset[n] for n in range(len(dataset)))
    assert as_bytes((x.asnumpy(), y) for x, y in found) == as_bytes(made.train)


@pytest.mark.parametrize(("kind", "workers"), [*((kind, 0) for kind in FORMATS), ("recordio", 2)])
def test_shard_dataset_feeds_a_loader(made, kind, workers):
    dataset = ShardDataset(made.root / kind, "train", 1)
    batches = DataLoader(dataset, 3, num_workers=workers)
    found = [pair for x, y in batches for pair in zip(x.asnumpy(), y.asnumpy(), strict=True)]
    assert (as_bytes(found), dataset.nclass) == (as_bytes(made.clients[1]), 4)


def test_shard_dataset_gives_masks(made, tmp_path):
    tree = made.root / "tree/val/ant"
    for path in tree.iterdir():
        (tmp_path / "masks").mkdir(exist_ok=True)
        (tmp_path / "masks" / path.name).write_bytes(saved(np.full((10, 12), 3, np.uint8)))
    segmentation(tree, tmp_path / "out", masks=tmp_path / "masks", size=8, val=0, **QUIETLY)
    ((images, masks),) = DataLoader(ShardDataset(tmp_path / "out"), 2)
    assert images.shape == (2, 8, 8, 3)
    assert masks.asnumpy().tolist() == np.full((2, 8, 8), 3).tolist()


def test_the_example():
    assert "CIFAR worker 0: 480 images" in run_example("mxnet_clients.py")
