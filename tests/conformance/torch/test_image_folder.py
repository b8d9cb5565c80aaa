"""`imagefolder` and `ImageFolder` against torchvision."""

import inspect
import os
import shutil
import time

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import v2

from shardsmith.cli.main import main
from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.readers.torch import (
    ClassMemDataLoader,
    ImageFolder,
    ShardDataset,
)
from tests.support.image_bytes import noise, saved
from tests.support.known_images import CLASS_NAMES, QUIETLY, write_tree
from tests.support.torch_datasets import exactly, resize

UNDECODABLE = ("lfs_pointer", "lossless_12bit.jpg")


def settle():
    """Files that were written within the clock's last tick are never cached."""
    time.sleep(0.05)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_CACHE", str(tmp_path / "cache"))
    write_tree(tmp_path / "tree")
    settle()
    return tmp_path / "tree/train"


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for each image that this process decodes."""
    calls, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: calls.append(1) or open_image(file))
    return calls


def in_memory(root, transform, **options):
    options = {"nclass": 1000, **options}
    return ImageFolder(root, load_memory=True, load_transform=transform, **options)


def test_the_signature():
    found = {name: each.default for name, each in inspect.signature(ImageFolder).parameters.items()}
    names = "root transform target_transform loader is_valid_file load_memory load_transform"
    assert list(found) == [*names.split(), "nclass", "phase", "slct_type", "ipc", "seed"]
    assert list(found.values())[-7:] == [False, None, 100, 0, "random", -1, -1]


@pytest.mark.parametrize("size", [224, 37])
@pytest.mark.parametrize("name", ["photos", "odd_files"])
def test_real_images_equal_torchvisions(real_data, tmp_path, name, size):
    root = real_data / name
    if name == "odd_files":
        ignored = shutil.ignore_patterns(*UNDECODABLE)
        for folder in ("b/nested", "a"):
            shutil.copytree(real_data / name, tmp_path / "tree" / folder, ignore=ignored)
        root = tmp_path / "tree"
    theirs = datasets.ImageFolder(root, resize(size))
    expected = exactly(theirs)
    as_torchvision = {"source_rules": "torchvision", "levels": "label", "background": "none"}
    imagefolder(root, tmp_path / "out", size=size, **as_torchvision, **QUIETLY)
    ours = ImageFolder(root, resize(size), nclass=1000)
    assert (ours.samples, ours.imgs, ours.targets) == (theirs.samples, theirs.imgs, theirs.targets)
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert exactly(ours) == expected
    assert exactly(in_memory(root, resize(size))) == expected
    assert exactly(ShardDataset(tmp_path / "out")) == expected


def test_an_undecodable_image_is_named(real_data, tree):
    shutil.copy(real_data / "odd_files/lossless_12bit.jpg", tree / "bee")
    with pytest.raises(DataError, match="bee/lossless_12bit"):
        in_memory(tree, resize(8))


def test_a_subset_is_the_pipelines_and_in_torchvisions_order(sample, tmp_path):
    root = sample / "photos/train"
    chosen = np.random.RandomState(5).permutation(sorted(os.listdir(root)))[3:6].tolist()  # noqa: PTH208
    labels = {name: label for label, name in enumerate(chosen)}
    every = datasets.folder.make_dataset(root, labels, (".jpg",))
    ours = ImageFolder(root, resize(16), nclass=3, phase=1, seed=5, ipc=2)
    assert ours.samples == [each for first in (0, 60, 120) for each in every[first : first + 2]]
    assert (ours.nclass, ours.find_subclasses(3, 1, 5)) == (3, (chosen, labels))
    imagefolder(root, tmp_path, num_classes=3, phase=1, seed=5, per_class=2, size=16, **QUIETLY)
    assert exactly(ShardDataset(tmp_path)) == exactly(ours)


def test_idcs_own_list_of_classes_is_used(tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "misc").mkdir()
    (tmp_path / "misc/class100.txt").write_text("dog\nant\nbee\n")
    assert ImageFolder(tree, nclass=2).classes == ["dog", "ant"]


def test_idcs_list_needs_only_the_classes_that_are_asked_for(tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "misc").mkdir()
    (tmp_path / "misc/class100.txt").write_text("dog\nant\nbee\nyak\n")
    assert ImageFolder(tree, nclass=2, phase=-1, seed=0).classes == ["dog", "ant"]
    with pytest.raises(DataError, match=r"train: has no folder for yak of misc/class100\.txt"):
        ImageFolder(tree, nclass=2, phase=1, seed=0)
    with pytest.raises(DataError, match="nclass 3 at phase 1 goes past the 4 classes"):
        ImageFolder(tree, nclass=3, phase=1, seed=0)
    (tmp_path / "misc/class100.txt").write_text("n02869837\nn01749939\n")
    drawn = np.random.RandomState(0).permutation(CLASS_NAMES)[:2].tolist()
    assert ImageFolder(tree, nclass=2, seed=0).classes == drawn


@pytest.mark.parametrize("load_memory", [False, True])
@pytest.mark.parametrize(
    "classes", [[str(n) for n in range(12)], ["train", "test"], ["images", "masks"], ["Cat", "cat"]]
)
def test_it_follows_torchvision_where_the_pipelines_do_not(tmp_path, classes, load_memory):
    rng = np.random.RandomState(0)
    sideways = Image.Exif()
    sideways[0x0112] = 6
    for name in classes:
        folder = tmp_path / "tree" / name
        for domain in ("art", "photo"):
            (folder / domain).mkdir(parents=True)
            Image.fromarray(rng.randint(0, 256, (6, 9, 4), np.uint8)).save(
                folder / domain / "a.png"
            )
        photo = Image.fromarray(rng.randint(0, 256, (6, 9, 3), np.uint8))
        photo.save(folder / "10.JPG", exif=sideways)
        photo.convert("L").save(folder / "9.bmp")
        photo.save(folder / "left-out.gif")
        photo.save(folder / "left-out.jfif")
        (folder / "left-out.heic").write_bytes(b"\0\0\0\x18ftypheic")
    theirs = datasets.ImageFolder(tmp_path / "tree")
    ours = ImageFolder(tmp_path / "tree", nclass=1000, load_memory=load_memory)
    assert len(theirs) == 4 * len(classes)
    for name in ("classes", "class_to_idx", "samples", "targets", "extensions"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert exactly(ours) == exactly(theirs)


@pytest.mark.parametrize("load_memory", [False, True])
def test_hidden_files_wide_pixels_and_mended_jpegs_are_torchvisions(tree, load_memory, caplog):
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/a.png", "bee/.a.png", "cat/.old/a.png"):
        (tree / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(tree / "dog/0.png", tree / name)
    Image.fromarray(np.arange(0, 640, 10, np.uint16).reshape(8, 8)).save(tree / "ant/wide.png")
    Image.fromarray(np.linspace(0, 300, 64, dtype="f4").reshape(8, 8)).save(tree / "ant/real.tif")
    whole = saved(noise(96, 96), "JPEG")
    (tree / "ant/cut.jpg").write_bytes(whole[: len(whole) // 2] + b"\xff\xd9")
    theirs = datasets.ImageFolder(tree)
    ours = ImageFolder(tree, nclass=1000, load_memory=load_memory)
    assert (len(theirs.classes), len(theirs)) == (6, 31)
    assert (ours.class_to_idx, ours.samples) == (theirs.class_to_idx, theirs.samples)
    assert exactly(ours) == exactly(theirs)
    assert "as in torchvision: .ipynb_checkpoints/a.png" in caplog.text


def test_a_folder_without_images_keeps_its_label_unless_it_is_hidden(tree):
    (tree / "bat").mkdir()
    theirs = datasets.ImageFolder(tree, allow_empty=True)
    (tree / ".ipynb_checkpoints").mkdir()
    (tree / ".ipynb_checkpoints/notes.ipynb").write_text("{}")
    ours = ImageFolder(tree, nclass=1000)
    assert (ours.class_to_idx, ours.samples) == (theirs.class_to_idx, theirs.samples)


def test_the_callers_loader_filter_and_target_transform(tree):
    (tree / "cat/notes.txt").write_text("")
    settings = {"loader": str, "is_valid_file": lambda path: path.endswith(("0.png", ".txt"))}
    ours = ImageFolder(tree, None, str, nclass=1000, **settings)
    assert list(ours) == list(datasets.ImageFolder(tree, None, str, **settings))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs 100 classes, but it has 4"),
        ({"nclass": 0}, "nclass is 0"),
        ({"nclass": 2, "ipc": 7}, "has 6"),
        ({"nclass": 2, "ipc": 1, "slct_type": "loss"}, "the only one is 'random'"),
    ],
)
def test_what_cannot_be_selected_is_refused(tree, options, message):
    with pytest.raises((DataError, UsageError), match=message):
        ImageFolder(tree, **options)


@pytest.mark.parametrize("transform", [resize(8), resize(8, v2), transforms.Resize(8), None])
def test_a_second_load_decodes_nothing_and_no_seed_moves(tree, decoded, transform):
    state, expected = torch.get_rng_state(), exactly(datasets.ImageFolder(tree, transform))
    decoded.clear()
    first, second = in_memory(tree, transform), in_memory(tree, transform)
    assert exactly(first) == exactly(second) == expected
    assert (len(decoded), type(first[0][0])) == (24, type(second[0][0]))
    assert torch.equal(state, torch.get_rng_state())


def test_a_changed_image_subset_or_transform_is_never_served_stale(tree):
    def check(transform, **options):
        fresh = ImageFolder(tree, transform, **{"nclass": 1000, **options})
        assert exactly(in_memory(tree, transform, **options)) == exactly(fresh)

    check(resize(8))
    path, times = tree / "bee/3.png", (tree / "bee/3.png").stat()
    shutil.copyfile(tree / "dog/0.png", path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    settle()
    check(resize(8))
    (tree / "ant/0.png").rename(tree / "ant/9.png")
    Image.new("RGB", (9, 20)).save(tree / "cat/a.png")
    settle()
    for options in ({}, {"ipc": 2}, *({"nclass": 2, "seed": 1, "phase": n} for n in (0, 1))):
        check(resize(8), **options)
    for transform in (resize(7), resize(8, interpolation=Image.NEAREST), transforms.ToTensor()):
        check(transform)
        check(transform)
    for dtype in (torch.float32, torch.float16):  # their repr is the same
        check(transforms.Compose([resize(8), transforms.ConvertImageDtype(dtype)]))


class Turned(transforms.Resize):
    def forward(self, img):
        return super().forward(img).rotate(90)


@pytest.mark.parametrize(
    "step", [lambda x: x, transforms.RandomCrop(4), Turned(8), v2.RandomHorizontalFlip()]
)
def test_a_transform_that_cannot_be_keyed_is_not_cached(tree, tmp_path, step):
    assert len(in_memory(tree, transforms.Compose([step, transforms.PILToTensor()])).imgs) == 24
    assert not list(tmp_path.glob("cache/*"))


def test_a_random_transform_in_workers_repeats_under_a_seed(sample, monkeypatch):
    monkeypatch.setenv("SHARDSMITH_WORKERS", "2")
    crop = transforms.Compose([transforms.RandomCrop(8), lambda x: transforms.PILToTensor()(x)])
    runs = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        runs.append(exactly(in_memory(sample / "photos/val", crop)))
    assert runs[0] == runs[1] != runs[2]


def test_a_damaged_entry_is_a_miss_and_the_cache_clears(tree, tmp_path, decoded):
    expected = exactly(in_memory(tree, resize(8)))
    (entry,) = tmp_path.glob("cache/*")
    data = bytearray(entry.read_bytes())
    data[-100] ^= 1
    entry.write_bytes(data)
    assert (exactly(in_memory(tree, resize(8))), len(decoded)) == (expected, 48)
    assert main(["cache", "clear"]) == 0
    assert not list(tmp_path.glob("cache/*"))


def test_a_loader_takes_the_images_in_memory_without_a_copy(tree):
    dataset = in_memory(tree, resize(8))
    assert ClassMemDataLoader(dataset, 4).data.data_ptr() == dataset.imgs.data_ptr()
