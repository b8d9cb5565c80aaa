import csv
import io
import struct
from collections import Counter

import numpy as np
import pytest
import xxhash
from PIL import Image

from shardsmith.checks.duplicates import duplicates
from shardsmith.formats.tfrecord.example import decode_example


def recognised(train, train_labels, test, test_labels):
    """The share of test images whose nearest training image, by colours, has their label."""

    def histogram(image):
        bins = np.asarray(image.resize((32, 32))) // 64 @ [16, 4, 1]
        return np.sqrt(np.bincount(bins.ravel(), minlength=64))

    known, asked = (np.array([histogram(image) for image in each]) for each in (train, test))
    return np.mean(np.array(train_labels)[(asked @ known.T).argmax(1)] == test_labels)


def test_faces(sample):
    rec, records = (sample / "faces/train.rec").read_bytes(), []
    for key, line in enumerate((sample / "faces/train.idx").read_text().splitlines()):
        listed, offset = map(int, line.split("\t"))
        magic, length, flag, label, record_id = struct.unpack_from("<IIIfQ", rec, offset)
        assert (listed, record_id, magic) == (key, key, 0xCED7230A)
        body = rec[offset + 32 : offset + 8 + length]
        records.append(np.frombuffer(body, "<f4").tolist() if flag else (label, body))
    end, stop = map(int, records[0])
    labels = [label for label, _ in records[1:end]]
    counts = Counter(labels)
    assert (stop - end, stop, list(counts)) == (60, len(records), list(range(60)))
    assert (min(counts.values()), max(counts.values())) == (8, 16)
    assert records[end:] == [[labels.index(k) + 1, labels.index(k) + 1 + counts[k]] for k in counts]
    images = [Image.open(io.BytesIO(body)) for _, body in records[1:end]]
    assert {(image.format, image.size) for image in images} == {("JPEG", (112, 112))}
    assert len({body for _, body in records[1:end]}) == len(images)
    heads = [image.crop((28, 8, 84, 96)) for image in images]
    assert recognised(heads[::2], labels[::2], heads[1::2], labels[1::2]) > 0.3  # chance: 1 / 60


def test_cifar(sample):
    folder = sample / "cifar/cifar-10-batches-bin"
    batches = [np.fromfile(path, np.uint8) for path in sorted(folder.glob("*.bin"))]
    assert [len(batch) for batch in batches] == [400 * 3073] * 6
    rows = np.concatenate(batches).reshape(-1, 3073)
    assert np.bincount(rows[:, 0]).tolist() == [240] * 10
    assert len({row.tobytes() for row in rows}) == 2400
    assert len(set((folder / "batches.meta.txt").read_text().split())) == 10
    images = [Image.fromarray(row[1:].reshape(3, 32, 32).transpose(1, 2, 0)) for row in rows]
    assert recognised(images[:2000], rows[:2000, 0], images[2000:], rows[2000:, 0]) > 0.6


@pytest.mark.parametrize(("split", "shards", "each"), [("train", 4, 24), ("validation", 2, 6)])
def test_imagenet(sample, split, shards, each):
    classes = []
    for shard in range(shards):
        file = io.BytesIO(
            (sample / f"imagenet/{split}/{split}-0000{shard}-of-0000{shards}").read_bytes()
        )
        while head := file.read(12):
            example = decode_example(file.read(struct.unpack("<QI", head)[0] + 4)[:-4])
            found = {key.removeprefix("image/"): each.values[0] for key, each in example.items()}
            image = Image.open(io.BytesIO(found["encoded"]))
            assert (image.format.encode(), *image.size) == (
                found["format"],
                found["width"],
                found["height"],
            )
            assert found["filename"].startswith(found["class/synset"])
            classes.append((found["class/label"], found["class/synset"], found["class/text"]))
    assert classes != sorted(classes)
    assert list(Counter(classes).values()) == [each] * 20
    labels, synsets, texts = zip(*sorted(set(classes)), strict=True)
    assert (list(labels), list(synsets)) == (list(range(1, 21)), sorted(set(synsets)))
    assert len(set(texts)) == 20


def test_photos(sample):
    folder, splits = sample / "photos", []
    for split, each in (("train", 60), ("val", 10)):
        paths = sorted(folder.glob(f"{split}/*/*.jpg"))
        labels = [path.parent.name for path in paths]
        assert list(Counter(labels).values()) == [each] * 10
        splits += [[Image.open(io.BytesIO(path.read_bytes())) for path in paths], labels]
    assert recognised(*splits) > 0.5
    rows = list(csv.DictReader((sample / "photos.csv").read_text().splitlines()))
    assert [folder / row["path"] for row in rows] == sorted(folder.rglob("*.jpg"))
    assert len({row["site"] for row in rows}) == 4
    means = [np.mean(image) for image in splits[0] + splits[2]]
    assert np.corrcoef(means, [float(row["brightness"]) for row in rows])[0, 1] > 0.7


def test_segmentation(sample):
    images, masks = (
        np.stack([Image.open(path) for path in sorted((sample / "segmentation").glob(pattern))])
        for pattern in ("images/*.jpg", "masks/*.png")
    )
    assert (images.shape, masks.shape) == ((60, 128, 128, 3), (60, 128, 128))
    assert np.unique(masks).tolist() == [0, 1, 2, 3, 4]
    apples, umbrellas = images[masks == 1].argmax(1), images[masks == 4].argmax(1)
    assert np.mean(apples == 1) > 0.9  # green
    assert np.mean(umbrellas == 2) > 0.9  # blue


def test_no_way_of_dividing_the_photos_can_leak(sample):
    assert duplicates(sample / "photos") == []


def test_the_bytes_are_pinned(sample):
    """JPEG and PNG bytes depend on Pillow's build, which the lock file pins."""
    hasher, total = xxhash.xxh3_64(), 0
    for path in sorted(path for path in sample.rglob("*") if path.is_file()):
        hasher.update(path.relative_to(sample).as_posix().encode() + path.read_bytes())
        total += path.stat().st_size
    assert total < 15e6
    assert hasher.hexdigest() == "3fbe4751906aab02"
