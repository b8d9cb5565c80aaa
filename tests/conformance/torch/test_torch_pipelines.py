"""torchvision, the webdataset library and `ShardDataset` read what the pipelines write."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import webdataset
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms
from torchvision.transforms import v2

from shardsmith.core.errors import UsageError
from shardsmith.pipelines.cifar import cifar
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from shardsmith.readers import open_dataset
from shardsmith.readers.torch import ClassMemDataLoader, ShardDataset
from tests.support.examples import run_example
from tests.support.files import json_of, put
from tests.support.image_bytes import noise, saved
from tests.support.known_images import FORMATS, QUIETLY, as_bytes


def from_planes(samples):
    return as_bytes((planes.permute(1, 2, 0).numpy(), label) for planes, label in samples)


def test_the_webdataset_library_reads_each_client(made):
    for client, expected in enumerate(made.clients):
        shards = sorted(map(str, made.root.glob(f"webdataset/client_{client:04d}/*.tar")))
        found = webdataset.WebDataset(shards, shardshuffle=False).decode("pil")
        assert as_bytes(found.to_tuple("jpg;png", "cls")) == as_bytes(expected)


def test_torchvision_reads_each_client_with_the_global_labels(made):
    for client, expected in enumerate(made.clients):
        folder = made.root / f"folder/client_{client:04d}/train"
        assert as_bytes(datasets.ImageFolder(folder, allow_empty=True)) == as_bytes(expected)


def test_the_indices_of_a_partition_go_straight_into_subset(sample, tmp_path):
    options = {"clients": 4, "partition": "dirichlet", "num_classes": 6, "test": 0.1, **QUIETLY}
    split(sample / "photos", tmp_path, format="recordio", **options)
    whole, partition = datasets.ImageFolder(sample / "photos/train"), tmp_path / "partition.json"
    for client, indices in enumerate(json_of(partition)["clients"]):
        written = open_dataset(tmp_path, client=client)
        labels = {label: whole.class_to_idx[name] for label, name in written.class_names.items()}
        assert as_bytes(Subset(whole, indices)) == as_bytes((x, labels[y]) for x, y in written)


@pytest.mark.parametrize("kind", FORMATS)
def test_shard_dataset_gives_tensors_and_a_transform_gets_pillow_images(made, kind):
    dataset, expected = ShardDataset(made.root / kind, "train", 1), as_bytes(made.clients[1])
    assert from_planes(dataset) == expected
    assert (dataset.targets, dataset.nclass) == ([label for *_, label in expected], 4)
    assert (
        from_planes(ShardDataset(made.root / kind, "train", 1, transforms.PILToTensor()))
        == expected
    )
    loader = ClassMemDataLoader(dataset, 2)
    assert from_planes(zip(loader.data, loader.targets, strict=True)) == expected


def test_pfllib_files_give_their_pixels_back(made, tmp_path):
    split(made.root / "tree", tmp_path, format="pfllib", clients=2, client_test=0.25, **QUIETLY)
    assert from_planes(ShardDataset(tmp_path, "val")) == as_bytes(made.val)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_every_format(made, method):
    every = torch.utils.data.ConcatDataset(ShardDataset(made.root / k, "val") for k in FORMATS)
    before = from_planes(every)
    loader = DataLoader(every, None, num_workers=2, multiprocessing_context=method)
    assert from_planes(loader) == before == as_bytes(made.val) * len(FORMATS)


def test_worker_pickles_and_masks(sample, tmp_path):
    cifar(sample / "cifar", tmp_path / "cifar", clients=4, **QUIETLY)
    worker = tmp_path / "cifar/dataset_split_4/train/train_data_002.pkl"
    x, y = pickle.loads(pickle.loads(worker.read_bytes()))
    dataset = ShardDataset(tmp_path / "cifar", client=2)
    assert as_bytes((p.numpy(), label) for p, label in dataset) == as_bytes(zip(x, y, strict=True))
    assert np.array_equal(ClassMemDataLoader(dataset, 4).data.numpy(), x)
    pairs = sample / "segmentation"
    options = {"masks": pairs / "masks", "size": 8, "compression": "gzip", **QUIETLY}
    segmentation(pairs / "images", tmp_path / "masks", **options)
    dataset = ShardDataset(tmp_path / "masks")
    images, masks = next(iter(DataLoader(dataset, 5, num_workers=2)))
    assert (images.shape, masks.dtype) == ((5, 3, 8, 8), torch.int64)
    assert masks.tolist() == [each.mask.tolist() for each in dataset.dataset[:5]]


def mapped_kilobytes(name, process="self"):
    """What Linux says of a process's map of a file: how much is resident, how much a copy."""
    _, is_mapped, rest = Path(f"/proc/{process}/smaps").read_text().partition(name)
    assert is_mapped
    lines = rest.split()
    return [int(lines[lines.index(field) + 1]) for field in ("Rss:", "Anonymous:")]


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.fixture
def large(made, tmp_path):
    """24 images of 768 kB."""
    split(made.root / "tree", tmp_path, format="array", size=512, **QUIETLY)
    return tmp_path


def test_opening_an_array_reads_no_pixels(large):
    before = bytes_read()
    dataset = ShardDataset(large)
    pixels = dataset.all_pixels()
    assert bytes_read() - before < pixels[0].nbytes // 4
    assert mapped_kilobytes(str(large / "train_images.npy")) == [0, 0]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_an_arrays_memory(large, method):
    dataset = ShardDataset(large)
    dataset[0]
    assert len(pickle.dumps(dataset)) < 10_000
    settings = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": True}
    loader = DataLoader(dataset, 4, **settings)
    assert sum(len(labels) for _, labels in loader) == 24
    for worker in loader._iterator._workers:
        resident, copied = mapped_kilobytes(str(large / "train_images.npy"), worker.pid)
        assert (resident >= 12 * 768, copied) == (True, 0)


def test_the_example():
    assert "chance 10%" in run_example("torch_fedavg.py")


def test_under_its_rules_imagefolder_equals_torchvision_on_an_awkward_tree(tmp_path):
    names = (
        "2/a.png 2/.b.png 2/c.gif 2/d.jfif 2/e.heic 10/web/a.png 10/camera/a.PNG .old/a.png "
        "train/web/a.png train/camera/a.png test/a.png stray.png"
    )
    for seed, name in enumerate(names.split()):
        put(tmp_path / "in" / name, saved(noise(12, 9, channels=4, seed=seed)))
    flags = {"source_rules": "torchvision", "levels": "label", "background": "none"}
    imagefolder(tmp_path / "in", tmp_path / "out", size=8, **flags, **QUIETLY)
    steps = [transforms.Resize(8), transforms.CenterCrop(8), transforms.PILToTensor()]
    theirs = datasets.ImageFolder(tmp_path / "in", transforms.Compose(steps))
    assert len(theirs) == 8
    assert from_planes(ShardDataset(tmp_path / "out")) == from_planes(theirs)


def test_a_mask_moves_with_its_image_or_the_transform_is_refused(tmp_path):
    mask = np.random.RandomState(0).randint(0, 4, (8, 8), np.uint8)
    for folder, pixels in (("images", np.dstack([mask * 50] * 3)), ("masks", mask)):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels).save(tmp_path / folder / "0.png")
    out = tmp_path / "out"
    segmentation(
        tmp_path / "images", out, masks=tmp_path / "masks", size=8, val=0, test=0, **QUIETLY
    )
    steps = [v2.RandomCrop(5), v2.RandomApply([v2.RandomHorizontalFlip(1)]), v2.PILToTensor()]
    dataset = ShardDataset(out, transform=v2.Compose(steps))
    torch.manual_seed(0)
    pairs = [dataset[0] for _ in range(8)]
    assert len({str(moved.tolist()) for _, moved in pairs}) > 1
    for image, moved in pairs:
        assert (type(moved), moved.dtype, moved.shape) == (torch.Tensor, torch.int64, (5, 5))
        assert torch.equal(image[0].long(), moved * 50)
    assert ShardDataset(out, transform=transforms.ToTensor())[0][1].tolist() == mask.tolist()
    flip = transforms.RandomApply([transforms.RandomHorizontalFlip()])
    for wrong in (transforms.Compose([flip]), v2.Compose([v2.RandomHorizontalFlip(), np.asarray])):
        with pytest.raises(
            UsageError, match="RandomHorizontalFlip, which would move each image but"
        ):
            ShardDataset(out, transform=wrong)
