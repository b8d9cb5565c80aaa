import shutil

import numpy as np
import pytest
from PIL import Image

from shardsmith.core.errors import DataError, UsageError
from shardsmith.pipelines.imagefolder import imagefolder
from shardsmith.policy.classes import NAMED_SUBSETS
from tests.support.files import files_below, json_of, put
from tests.support.image_bytes import psnr
from tests.support.trees import LABELS, flat, tree, tree_with_val
from tests.support.written import greys, images


@pytest.fixture
def run(tmp_path):
    def run(source, out="out", **options):
        imagefolder(source, tmp_path / out, **{"size": 4, "workers": 1, **options})
        return tmp_path / out

    return run


@pytest.fixture(scope="module")
def imagenet(tmp_path_factory):
    """1,000 class folders, of which only those of the named subsets hold an image."""
    root = tmp_path_factory.mktemp("imagenet")
    named = sorted({name for names in NAMED_SUBSETS.values() for name in names})
    for name in named:
        put(root / name / "x.png", flat(0))
    for number in range(1000 - len(named)):
        (root / f"n{number:08d}").mkdir()
    return root


def chosen(out):
    return [each["source"] for each in json_of(out / "classes.json")]


def cropped(path, size):
    image = Image.open(path).convert("RGB")
    width, height = (int(size * side / min(image.size)) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    resized = np.asarray(image.resize((width, height), Image.BILINEAR))
    return resized[top : top + size, left : left + size]


def test_photographs_equal_pillows_resize_and_crop(run, real_data):
    source, classes = real_data / "photos", ["182", "100", "134"]
    paths = sorted(path for name in classes for path in (source / name).iterdir())
    exact, fast = (
        images(run(source, how, classes=classes, size=64, resize=how)) for how in ("exact", "fast")
    )
    for path, (pixels, label), (near, _) in zip(paths, exact, fast, strict=True):
        assert np.array_equal(pixels, cropped(path, 64))
        assert classes[label] == path.parent.name
        assert psnr(pixels, near) > 30


def test_by_default_all_of_train_and_val_is_taken_and_test_is_not_read(run, tmp_path):
    put(tree_with_val(tmp_path / "in") / "test/unknown/x.png", flat(0))
    out = run(tmp_path / "in")
    assert greys(out) == list(LABELS.items())
    assert greys(out, "val") == [(100, 0), (101, 1), (102, 2)]
    assert np.load(out / "train_images.npy", mmap_mode="r").shape == (24, 3, 4, 4)


def test_a_list_sets_the_labels_but_not_the_order(run, tmp_path):
    source = tree_with_val(tmp_path / "in")
    for classes in ("cat,ant", put(tmp_path / "list.txt", "cat\r\n\r\nant\r\n")):
        out = run(source, classes=classes, ipc=2)
        assert greys(out) == [(0, 1), (1, 1), (16, 0), (17, 0)]
        assert greys(out, "val") == [(100, 1), (102, 0)]
    assert chosen(run(source, classes="cat,ant", num_classes=1, phase=1)) == ["ant"]


@pytest.mark.parametrize(("seed", "phase"), [(0, 0), (0, 1), (7, 2)])
def test_a_seed_permutes_the_sorted_folders(run, tmp_path, seed, phase):
    for grey, name in enumerate("abcdefg"):
        put(tmp_path / f"in/{name}/x.png", flat(grey))
    order = np.random.RandomState(seed).permutation(7)[2 * phase : 2 * phase + 2].tolist()
    out = run(tmp_path / "in", nclass=2, dseed=seed, phase=phase)
    assert greys(out) == sorted(zip(order, (0, 1), strict=True))


def test_seed_0_on_imagenet_is_imagenet100_and_1000_classes_stay_sorted(run, imagenet):
    assert chosen(run(imagenet, num_classes=2)) == ["n02869837", "n01749939"]
    assert chosen(run(imagenet, num_classes=2, phase=1)) == ["n02488291", "n02107142"]
    assert chosen(run(imagenet, num_classes=1000, seed=3)) == sorted(
        path.name for path in imagenet.iterdir()
    )
    with pytest.raises(DataError, match=r"needs 120 classes, but imagenet100.* has 100"):
        run(imagenet, num_classes=60, phase=1)


@pytest.mark.parametrize("name", NAMED_SUBSETS)
def test_a_named_subset_keeps_its_order(run, imagenet, name):
    out = run(imagenet, classes=name)
    assert chosen(out) == list(NAMED_SUBSETS[name])
    labels = np.load(out / "train_labels.npy")
    assert [chosen(out)[label] for label in labels] == sorted(NAMED_SUBSETS[name])
    assert len(labels) == (100 if name == "imagenet100" else 10)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"per_class": 9}, DataError, "per_class is 9, but ant has 8.*Lower it to 8"),
        ({"num_classes": 2, "phase": 1}, DataError, "needs 4 classes, but it has 3"),
        ({"classes": "cat,bea"}, DataError, "bea is not among them. Did you mean bee"),
        ({"classes": "cat,cat"}, DataError, "cat is listed more than once"),
        ({"phase": 1}, UsageError, "num_classes is missing"),
    ],
)
def test_refusals(run, tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        run(tree(tmp_path / "in"), **options)


def test_neither_workers_nor_the_place_change_a_byte(run, tmp_path):
    first = files_below(run(tree_with_val(tmp_path / "in")))
    assert (
        files_below(run(shutil.move(tmp_path / "in", tmp_path / "moved"), "b", workers=4)) == first
    )
