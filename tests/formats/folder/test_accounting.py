"""In any tree, every file is read, counted as ignored, or named in a refusal."""

import random
from pathlib import PurePosixPath

import pytest

from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError
from shardsmith.formats.folder.source import open_folder
from shardsmith.pipelines.split import split
from tests.support.files import put
from tests.support.trees import flat

SPLIT_NAMES = {
    "train": ["train", "Training", "training_set", "seg_train"],
    "val": ["val", "dev", "valid-2020"],
    "test": ["test", "test_set"],
}
IMAGES = ["a.jpg", "b.PNG", "c.jfif", "d.gif", "e.x.webp", "f.avif"]
IGNORED = [".DS_Store", "Thumbs.db", "._a.jpg", "README", "a.xml", ".cache/b.jpg", "__MACOSX/c.png"]
BAD = ["g.heic", "h.dcm", "i", "j.mp4"]


def random_tree(rng):
    """The split and class of each image, the files to ignore, and the bad items."""
    images, ignored, bad = {}, set(), set()
    root = rng.choice(["", "", "data/", "a/images/"])
    classes = rng.sample(["ant", "bee", "cat", "7", "12", "ski_mask"], rng.randint(2, 4))
    splits = rng.choice([[], ["train"], ["train", "val"], ["train", "val", "test"]])
    for part in splits or [None]:
        top = root + (f"{rng.choice(SPLIT_NAMES[part])}/" * rng.randint(1, 2) if part else "")
        if part == "test" and rng.random() < 0.5:
            ignored |= {top + name for name in IMAGES}
            continue
        for name in classes:
            folders = [f"{top}{name}/", f"{top}{name}/images/", f"{top}{name}/of {name}/x/"]
            for image in rng.sample(IMAGES, rng.randint(1, 3)):
                images[rng.choice(folders) + image] = (part or "train", name)
            ignored |= {rng.choice(folders) + each for each in rng.sample(IGNORED, 2)}
            bad |= {rng.choice(folders) + rng.choice(BAD) for _ in range(rng.random() < 0.2)}
        bad |= {f"{top}stray.jpg" for _ in range(rng.random() < 0.2)}
    ignored |= set(rng.sample(["LICENSE", "meta/classes.txt", "paper.pdf", *IGNORED], 3))
    return images, ignored, bad


def from_top(source, top, name):
    listing = source.store.listing
    return (listing.root / name).resolve().relative_to(top).as_posix()


@pytest.mark.parametrize("seed", range(60))
def test_a_dataset_is_read_as_it_was_meant(tmp_path, seed):
    images, ignored, bad = random_tree(random.Random(seed))
    for name in (*images, *ignored, *bad):
        put(tmp_path / name, "x")
    source = open_folder(tmp_path)
    assert {
        from_top(source, tmp_path, source.name(row)): (
            part,
            source.class_name(int(source.labels[row])).name,
        )
        for part, rows in source.splits.items()
        for row in rows
    } == images
    assert {from_top(source, tmp_path, each.item) for each in source.rejected} == bad
    assert source.ignored == len(ignored)


@pytest.mark.parametrize("seed", range(150))
def test_no_image_of_any_tree_vanishes_unseen(tmp_path, seed, caplog):
    rng = random.Random(seed)
    words = rng.sample(["train", "test_set", "val", "images", "masks", "cat", "dog", "owl"], 3)
    files = {
        "/".join([*rng.choices(words, k=rng.randint(1, 3)), rng.choice([*IMAGES, *IGNORED, *BAD])])
        for _ in range(rng.randint(2, 10))
    }
    for name in files:
        put(tmp_path / name, "x")
    try:
        source, refusal = open_folder(tmp_path), ""
    except DataError as error:
        source, refusal = None, str(error)
    if source is None:
        assert refusal.startswith(str(tmp_path))
        return
    named = [*map(source.name, range(len(source))), *(each.item for each in source.rejected)]
    others = files - {from_top(source, tmp_path, name) for name in named}
    assert (len(others), len(named)) == (source.ignored, len(files) - len(others))
    unread = [text.partition(": ")[0] for text in caplog.messages if "is not read" in text]
    for path in map(PurePosixPath, others):
        if path.name in IMAGES and not any(f"/{each}" in f"/{path}" for each in IGNORED):
            assert any((tmp_path / path).is_relative_to(folder) for folder in unread)


@pytest.mark.parametrize("seed", range(10))
def test_what_split_makes_of_such_a_tree_passes_validate(tmp_path, seed):
    images, ignored, _ = random_tree(random.Random(seed))
    for number, name in enumerate(images):
        put(tmp_path / "in" / name, flat(5 * number, kind="GIF" if "gif" in name else "PNG"))
    for name in ignored:
        put(tmp_path / "in" / name, "x")
    summary = split(tmp_path / "in", tmp_path / "out", clients=2, workers=1)
    assert (summary.datasets[0].records, summary.ignored) == (len(images), len(ignored))
    assert validate(tmp_path / "out", source=tmp_path / "in", workers=1).ok
