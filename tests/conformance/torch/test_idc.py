"""What IDC's scripts ask of their data module, with the arguments that they really pass."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms

import shardsmith.readers.torch
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.readers.torch import (
    ClassPartMemDataLoader,
    TensorDataset,
    load_data,
    load_resized_data,
    save_img,
)
from tests.support.known_images import QUIETLY, write_tree
from tests.support.torch_datasets import (
    EVERY_SAMPLE,
    MEMBERS,
    Numbered,
    exactly,
    labelled_numbers,
    numbers,
    resize,
)

NORMALISE = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
FOR_TESTING = transforms.Compose([resize(8), transforms.ConvertImageDtype(torch.float), NORMALISE])


@pytest.fixture
def tree(tmp_path):
    write_tree(tmp_path / "tree")
    imagefolder(tmp_path / "tree", tmp_path / "built", size=8, **QUIETLY)
    return tmp_path / "tree/train"


def idc_arguments(path, **changes):
    """IDC's names and defaults, but for all classes at 8 pixels and no workers."""
    data = {"dataset": "imagenet", "imagenet_dir": str(path), "nclass": 1000, "size": 8}
    selection = {"phase": -1, "dseed": 0, "ipc": -1, "slct_type": "idc"}
    loading = {"load_memory": True, "augment": False, "batch_size": 64, "workers": 0}
    return SimpleNamespace(**{**data, **selection, **loading, **changes})


def samples_of(loader):
    return exactly(pair for batch in loader for pair in zip(*batch, strict=True))


def test_a_star_import_has_every_name_that_idcs_scripts_import():
    names = """ClassDataLoader ClassMemDataLoader ClassPartMemDataLoader ImageFolder MEANS
        MultiEpochsDataLoader STDS TensorDataset load_data save_img transform_cifar
        transform_fashion transform_imagenet transform_mnist transform_svhn"""
    assert set(names.split()) <= set(shardsmith.readers.torch.__all__)


def arguments(path, **changes):
    settings = {"nclass": 1000, "phase": 0, "dseed": 0, "size": 8, "load_memory": True}
    return SimpleNamespace(**{"dataset": "imagenet", "data_path": str(path), **settings, **changes})


@pytest.mark.parametrize("load_memory", [True, False])
@pytest.mark.parametrize("is_built", [True, False])
def test_load_resized_data(tree, tmp_path, is_built, load_memory):
    path = tmp_path / "built" if is_built else tree.parent
    train, val = load_resized_data(arguments(path, load_memory=load_memory))
    as_float = transforms.Compose([resize(8), transforms.ConvertImageDtype(torch.float)])
    theirs = datasets.ImageFolder(tree, resize(8) if load_memory else as_float)
    assert (exactly(train), train.targets, train.nclass) == (exactly(theirs), theirs.targets, 4)
    expected = datasets.ImageFolder(tree.parent / "val", FOR_TESTING)
    ((images, labels),) = val
    assert (exactly(zip(images, labels, strict=True)), val.batch_size) == (exactly(expected), 64)


@pytest.mark.parametrize("is_flat", [False, True])
def test_validation_keeps_the_training_labels_without_a_class(tree, is_flat):
    val = tree.parent / "val"
    shutil.rmtree(val / "ant")
    if is_flat:
        moved = {path: f"{path.parent.name}_{path.name}" for path in val.glob("*/*")}
        lines = [f"{name}\t{path.parent.name}\n" for path, name in moved.items()]
        for path, name in moved.items():
            path.rename(val / name)
        for folder in {path.parent for path in moved}:
            folder.rmdir()
        (val / "val_annotations.txt").write_text("".join(lines))
    _, loader = load_resized_data(arguments(tree.parent))
    assert loader.dataset.targets == [1, 1, 2, 2, 3, 3]


def test_idcs_own_arguments_mean_the_first_phase_of_imagenet_dir(tree):
    train, val = load_resized_data(idc_arguments(tree.parent, nclass=2, dseed=3))
    drawn = np.random.RandomState(3).permutation(datasets.ImageFolder(tree).classes)
    assert train.classes == val.dataset.classes == drawn[:2].tolist()
    assert val.batch_size == 32


def test_data_path_comes_before_the_imagenet_dir_that_idc_always_sets(tree, tmp_path):
    train, _ = load_resized_data(idc_arguments(tmp_path / "nowhere", data_path=str(tree.parent)))
    assert len(train) == 24


@pytest.mark.parametrize("load_memory", [True, False])
@pytest.mark.parametrize("folder", ["tree", "built"])
def test_load_data(tree, tmp_path, folder, load_memory):
    args = idc_arguments(tmp_path / folder, load_memory=load_memory, batch_size=10)
    torch.manual_seed(0)
    train, train_loader, val_loader, nclass = load_data(args)
    expected = exactly(datasets.ImageFolder(tree, FOR_TESTING))
    assert (exactly(train), nclass) == (expected, 4)
    epoch = samples_of(train_loader)
    assert sorted(epoch) == sorted(expected)
    assert epoch != expected
    assert samples_of(val_loader) == exactly(datasets.ImageFolder(tree.parent / "val", FOR_TESTING))
    assert (train_loader.batch_size, val_loader.batch_size) == (10, 5)


@pytest.mark.parametrize("folder", ["tree", "built"])
def test_load_data_augments_only_for_training(tree, tmp_path, folder):
    torch.manual_seed(0)
    train, _, val_loader, _ = load_data(idc_arguments(tmp_path / folder, augment=True))
    assert train[0][0].shape == (3, 8, 8)
    assert not torch.equal(train[0][0], train[0][0])
    assert samples_of(val_loader) == exactly(datasets.ImageFolder(tree.parent / "val", FOR_TESTING))


def test_load_data_takes_ipc_from_the_training_set_only(tree):
    train, _, val_loader, _ = load_data(idc_arguments(tree.parent, ipc=1, slct_type="random"))
    assert (train.targets, len(val_loader.dataset)) == ([0, 1, 2, 3], 8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset": "cifar10"}, "only 'imagenet'"),
        ({"imagenet_dir": ""}, "Set imagenet_dir"),
        ({"ipc": 2}, "build with --per-class 2"),
    ],
)
def test_what_load_data_cannot_do_is_refused(tree, tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        load_data(idc_arguments(tmp_path / "built", **changes))


def part_loader(dataset, classes):
    classes = np.array(classes)  # as condense_mp.py passes them
    places = {c: place for place, c in enumerate(classes)}
    return ClassPartMemDataLoader(classes, places, dataset, batch_size=4, shuffle=True)


def test_part_of_the_classes_comes_from_memory_and_an_epoch_has_all():
    dataset = Numbered()
    loader = part_loader(dataset, [1, 2])
    reads = dataset.reads
    assert sorted(labelled_numbers([loader.class_sample(np.int64(1))])) == MEMBERS[1]
    assert labelled_numbers([loader.class_sample(np.int64(2), 1)]) == MEMBERS[2][:1]
    assert (dataset.reads, len(loader.data_mem), loader.nclass) == (reads, 9, 4)
    assert sorted(labelled_numbers(loader)) == EVERY_SAMPLE
    assert sorted(labelled_numbers(loader.sample() for _ in range(5))) == EVERY_SAMPLE


def test_a_class_in_memory_comes_64_at_a_time():
    data, target = part_loader(Numbered(targets=[0, 1] * 100), [1]).class_sample(1)
    assert len(set(numbers(data))) == 64
    assert ({n % 2 for n in numbers(data)}, target.tolist()) == ({1}, [1] * 64)


def test_a_class_that_is_not_in_memory_or_cannot_be():
    with pytest.raises(UsageError, match="Class 0 is not in memory"):
        part_loader(Numbered(), [1]).class_sample(0)
    with pytest.raises(UsageError, match="There is no class -1"):
        part_loader(Numbered(), [-1])
    with pytest.raises(UsageError, match="subclass_list is empty"):
        part_loader(Numbered(), [])
    with pytest.raises(DataError, match="Class 3 has no samples"):
        part_loader(Numbered(), [3])


def test_tensor_dataset():
    images = torch.arange(8.0, dtype=torch.float64).view(2, 1, 2, 2).requires_grad_()
    dataset = TensorDataset(images, torch.tensor([5, 7]), torch.neg)
    image, label = dataset[1]
    assert (len(dataset), image.tolist(), label) == (2, [[[-4, -5], [-6, -7]]], 7)
    assert (image.dtype, image.requires_grad) == (torch.float32, False)
    with pytest.raises(UsageError, match="2 images but 1 labels"):
        TensorDataset(images, torch.tensor([5]))


@pytest.mark.parametrize("unnormalize", [True, False])
def test_save_img_writes_a_grid_of_small_images(tmp_path, unnormalize):
    colours = torch.tensor([[0.2, 0.4, 0.6], [-1, 2, 0.8], [1, 0, 0], [0, 1, 0]])
    images = colours.view(4, 3, 1, 1).repeat(1, 1, 8, 8).requires_grad_()
    given = NORMALISE(images) if unnormalize else images
    save_img(tmp_path / "grid.png", given, unnormalize, max_num=3, size=4, nrow=2)
    grid = np.asarray(Image.open(tmp_path / "grid.png"))
    assert grid.shape == (14, 14, 3)  # two images of 4 each way, with gaps of 2
    cells = [grid[y, x].tolist() for y in (3, 9) for x in (3, 9)]
    assert cells == [[51, 102, 153], [0, 255, 204], [255, 0, 0], [0, 0, 0]]
