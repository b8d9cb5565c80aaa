"""Write the sample data: one small source for each pipeline, in its real format."""

import dataclasses
import io
import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from shardsmith.core.parallel import Pool
from shardsmith.core.runtime import Runtime
from shardsmith.formats.recordio.codec import frame, pack_header
from shardsmith.formats.tfrecord.codec import frame as frame_example
from shardsmith.formats.tfrecord.example import encode_example
from shardsmith.images.decode import encode_png
from shardsmith.sample.drawing import (
    OVERSAMPLING,
    THINGS,
    IntegerRng,
    any_site,
    identities,
    landscape,
    portrait,
    put,
    scene,
    things_named,
)

_IMAGES_PER_FACE = (8, 16)
_CIFAR_CLASSES = THINGS[::2]
_BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
_PER_BATCH = 400
# The split, its images of each class, and its shards.
_IMAGENET_SPLITS = (("train", 24, 4), ("validation", 6, 2))
_PHOTO_CLASSES = THINGS[1::2]
_PHOTO_SPLITS = (("train", 60), ("val", 10))
# Labels 1 to 4. The background is 0.
_MASK_CLASSES = things_named("apple", "goldfish", "ladybug", "umbrella")
_PAIRS = 60
_PAIR_SIZE = (128, 128)


def write_sample(folder: Path) -> None:
    """Fill an empty or missing folder. Each source has its own seed, so none moves another."""
    sources = [folder.absolute() / name for name in _WRITERS]
    local = dataclasses.replace(Runtime.parse({"quiet": True}), scheduler=None)
    with Pool(local) as pool:
        list(pool.map(_write_source, enumerate(sources, 1), [1] * len(sources), "drawing"))


def _write_source(task: tuple[int, Path]) -> None:
    seed, folder = task
    _WRITERS[folder.name](folder, IntegerRng(seed))


def _jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def _write_faces(folder: Path, rng: IntegerRng) -> None:
    """RecordIO in insightface's layout: record 0, the images, then each identity's key range."""
    images: list[bytes] = []
    first_keys = [1]
    for label, who in enumerate(identities(rng)):
        for _ in range(rng.between(*_IMAGES_PER_FACE)):
            images.append(pack_header(label, len(images) + 1) + _jpeg(portrait(who, rng)))
        first_keys.append(len(images) + 1)
    end = first_keys[-1]
    ranges = [pack_header(run, key) for key, run in enumerate(itertools.pairwise(first_keys), end)]
    records = [frame(data) for data in (pack_header([end, end + len(ranges)]), *images, *ranges)]
    offsets = itertools.accumulate(map(len, records[:-1]), initial=0)
    folder.mkdir(parents=True)
    (folder / "train.rec").write_bytes(b"".join(records))
    (folder / "train.idx").write_text("".join(f"{key}\t{at}\n" for key, at in enumerate(offsets)))


def _write_cifar(folder: Path, rng: IntegerRng) -> None:
    """CIFAR-10's binary form. Each batch holds every class equally often, shuffled."""
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir(parents=True)
    for name in _BATCHES:
        labels = [place % len(_CIFAR_CLASSES) for place in rng.permutation(_PER_BATCH)]
        (batches / name).write_bytes(b"".join(_cifar_record(label, rng) for label in labels))
    (batches / "batches.meta.txt").write_text(
        "".join(f"{thing.slug}\n" for thing in _CIFAR_CLASSES)
    )


def _cifar_record(label: int, rng: IntegerRng) -> bytes:
    planes = scene(_CIFAR_CLASSES[label], rng, (32, 32)).split()
    return bytes([label]) + b"".join(plane.tobytes() for plane in planes)


def _write_imagenet(folder: Path, rng: IntegerRng) -> None:
    """TFRecords as TensorFlow's conversion script writes them: shuffled, with labels from 1."""
    for split, per_class, shards in _IMAGENET_SPLITS:
        records = [
            _imagenet_record(split, n, rng) for n in rng.permutation(per_class * len(THINGS))
        ]
        (folder / split).mkdir(parents=True)
        for shard in range(shards):
            path = folder / split / f"{split}-{shard:05d}-of-{shards:05d}"
            path.write_bytes(b"".join(records[shard::shards]))


def _imagenet_record(split: str, number: int, rng: IntegerRng) -> bytes:
    place = number % len(THINGS)
    thing, width, height = THINGS[place], rng.between(80, 128), rng.between(72, 104)
    features = {
        "image/encoded": _jpeg(scene(thing, rng, (width, height))),
        "image/class/label": place + 1,
        "image/class/synset": thing.synset.encode(),
        "image/class/text": thing.name.encode(),
        "image/height": height,
        "image/width": width,
        "image/filename": f"{thing.synset}_{split}_{number}.JPEG".encode(),
        "image/format": b"JPEG",
    }
    return frame_example(encode_example(features))


def _write_photos(folder: Path, rng: IntegerRng) -> None:
    """Class folders, and beside them a CSV with each image's site and brightness."""
    rows = []
    for (split, count), thing in itertools.product(_PHOTO_SPLITS, _PHOTO_CLASSES):
        (folder / split / thing.slug).mkdir(parents=True)
        for number in range(count):
            path = f"{split}/{thing.slug}/{thing.slug}_{split}_{number:02d}.jpg"
            size = rng.between(80, 112), rng.between(64, 84)
            site, light = any_site(rng), rng.between(60, 115)
            (folder / path).write_bytes(_jpeg(scene(thing, rng, size, site, light)))
            rows.append(f"{path},{site},{light / 100:.2f}\n")
    folder.with_suffix(".csv").write_text("path,site,brightness\n" + "".join(sorted(rows)))


def _write_segmentation(folder: Path, rng: IntegerRng) -> None:
    """Images of a few things each, and grey masks that say which pixel shows which."""
    (folder / "images").mkdir(parents=True)
    (folder / "masks").mkdir()
    for number in range(_PAIRS):
        canvas = landscape(rng, _PAIR_SIZE, any_site(rng), rng.between(85, 110))
        mask = Image.new("L", (canvas.width, canvas.height))
        for label in rng.permutation(len(_MASK_CLASSES))[: rng.between(2, 3)]:
            place = put(canvas, _MASK_CLASSES[label], rng, size=(35, 55), stray=28)
            for shape in _MASK_CLASSES[label].shapes:
                ImageDraw.Draw(mask).polygon(place.outline(shape), fill=label + 1)
        labels = np.asarray(mask)[::OVERSAMPLING, ::OVERSAMPLING]
        (folder / "images" / f"{number:03d}.jpg").write_bytes(_jpeg(canvas.finished()))
        (folder / "masks" / f"{number:03d}.png").write_bytes(encode_png(labels))


_WRITERS = {
    "faces": _write_faces,
    "cifar": _write_cifar,
    "imagenet": _write_imagenet,
    "photos": _write_photos,
    "segmentation": _write_segmentation,
}
