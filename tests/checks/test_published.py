"""Whatever a default `split` or `segmentation` publishes, `validate` passes."""

import random

import numpy as np
import pytest

from shardsmith.core.errors import DataError
from shardsmith.pipelines.segmentation import segmentation
from shardsmith.pipelines.split import split
from tests.support.files import put
from tests.support.image_bytes import saved
from tests.support.validation import checked

SEEDS = range(40)


def image(dice):
    """Some are copies of one another, and a few are damaged within or cut short."""
    noise = np.random.RandomState(dice.randrange(60))
    shape = dice.choice([(16, 16, 3), (9, 20, 3), (16, 16), (16, 16, 4)])
    kind = dice.choice(["PNG", "JPEG", "BMP", "WEBP"] if shape[-1] != 4 else ["PNG"])
    data = saved(noise.randint(0, 256, shape, np.uint8), kind)
    half = len(data) // 2
    damage = dice.choices([data, data[:half], data[:half] + data[-12:]], [120, 1, 1])[0]
    return f"{dice.getrandbits(40):x}.{kind.lower()}", damage


def random_tree(root, dice):
    classes = dice.choice([["a", "b", "c"], ["0", "2", "10"], ["x y", "é", "train"]])
    for folder in dice.choice([[""], ["train"], ["train", "val"], ["train", "val", "test"]]):
        for name in classes:
            (root / folder / name).mkdir(parents=True)
            for _ in range(dice.choices([0, 1, 2, 9], [1, 3, 3, 20])[0]):
                file, data = image(dice)
                put(root / folder / name / dice.choice(["", "", "", "more"]) / file, data)
    put(root / dice.choice(["README.md", ".DS_Store", "LICENSE"]), "words")


def random_split(root, out, dice):
    random_tree(root, dice)
    options = {"format": dice.choice(["recordio", "tfrecord", "webdataset", "folder", "indices"])}
    if dice.random() < 0.2:
        options = {"format": "array", "size": 8}
    if dice.random() < 0.7:
        options |= {"clients": 2, "partition": dice.choice(["iid", "dirichlet", "by-class"])}
        options |= dice.choice([{}, {}, {"client_test": 0.3}])
    if not (root / "val").exists():
        options |= dice.choice([{}, {"val": 0.3}, {"val": 0.2, "test": 0.2}])
    split(root, out, on_error=dice.choice(["fail", "skip"]), workers=1, quiet=True, **options)


def random_segmentation(root, out, dice):
    values = dice.choice([[0, 1], [0, 255], [0, 1, 2, 255], [0, 7]])
    for folder in dice.choice([[""], ["train", "val"]]):
        for number in range(dice.randint(1, 12)):
            noise = np.random.RandomState(dice.getrandbits(30))
            mask = noise.choice(dice.sample(values, dice.randint(1, 2)), (12, 16)).astype(np.uint8)
            put(root / "masks" / folder / f"{number}.png", saved(mask))
            photo = noise.randint(0, 256, (12, 16, 3), np.uint8)
            put(root / "images" / folder / f"{number}.jpg", saved(photo, "JPEG"))
    segmentation(root, out, size=8, workers=1, quiet=True)


@pytest.mark.parametrize("build", [random_split, random_segmentation])
def test_what_is_published_is_valid(tmp_path, build):
    failures, published = {}, 0
    for seed in SEEDS:
        source, out = tmp_path / f"source{seed}", tmp_path / f"out{seed}"
        try:
            build(source, out, random.Random(seed))
        except DataError:
            assert not (out / "manifest.json").exists()
            continue
        published += 1
        if errors := checked(out, deep=True, source=source).errors:
            failures[seed] = str(errors[0])
    assert failures == {}
    assert published > len(SEEDS) / 2
