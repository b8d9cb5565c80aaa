"""Each source, made once and kept under a name that spells out its size."""

import itertools
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec

import numpy as np
from PIL import Image

from benchmarks.data.textures import crops, encoded, jpegs, numbered
from benchmarks.harness import disk
from benchmarks.harness.bench import Bench
from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import encode_example

P = ParamSpec("P")

CIFAR_BYTES = 920  # the mean of CIFAR-10's images as JPEG files
PHOTO_BYTES, FACE_BYTES, TINY_BYTES = 103_000, 2_800, 0
DISTINCT_PHOTOGRAPHS = 48

_DISTINCT = 240
_PHOTO_SIZES = [(500, 375), (500, 375), (500, 333), (375, 500), (500, 400), (480, 360)]
_RECORDS_AT_ONCE = 20_000


def kept(
    write: Callable[Concatenate[Bench, Path, P], None],
) -> Callable[Concatenate[Bench, P], Path]:
    """Turn a function that fills a folder into one that returns it, filled only the first time."""

    @wraps(write)
    def folder_of(bench: Bench, /, *args: P.args, **kwargs: P.kwargs) -> Path:
        folder = bench.data / "-".join(map(str, (write.__name__, *args, *kwargs.values())))
        if not folder.exists():
            draft = bench.scratch / "draft"
            disk.remove(draft)
            draft.mkdir()
            write(bench, draft, *args, **kwargs)
            draft.rename(folder)
        return folder

    return folder_of


def _pool(bench: Bench, count: int, mean_bytes: int) -> list[bytes]:
    """Distinct JPEGs, whose sides suit their size in bytes."""
    count = min(count, _DISTINCT)
    if mean_bytes == TINY_BYTES:
        tiny = crops(bench.photos, [(8, 8)] * count)
        return [encoded(image.convert("L"), "JPEG", optimize=True) for image in tiny]
    sizes = {PHOTO_BYTES: _PHOTO_SIZES, CIFAR_BYTES: [(32, 32)]}.get(mean_bytes, [(112, 112)])
    return jpegs(crops(bench.photos, [sizes[n % len(sizes)] for n in range(count)]), mean_bytes)


@kept
def faces(bench: Bench, folder: Path, records: int, identities: int, mean_bytes: int) -> None:
    """RecordIO in the insightface layout, with about 35 to 100 images of each identity."""
    pool = _pool(bench, records, mean_bytes)
    shares = np.cumsum(np.random.RandomState(0).permutation(np.linspace(35, 100, identities)))
    first_keys = np.r_[0, np.rint(shares * records / shares[-1])].astype(np.int64) + 1
    labels = np.repeat(np.arange(identities), np.diff(first_keys))
    first = recordio.frame(recordio.pack_header([records + 1, records + 1 + identities]))
    runs = enumerate(itertools.pairwise(first_keys.tolist()), records + 1)
    last = [recordio.frame(recordio.pack_header(run, key)) for key, run in runs]
    sizes = [np.array([0, len(first)])]
    with (folder / "train.rec").open("wb") as file:
        file.write(first)
        for start in range(0, records, _RECORDS_AT_ONCE):
            rows = np.arange(start, min(start + _RECORDS_AT_ONCE, records))
            payloads = [numbered(pool, row) for row in rows.tolist()]
            framed, their_sizes = recordio.frame_images(payloads, labels[rows], rows + 1)
            file.write(framed)
            sizes.append(their_sizes)
        file.writelines(last)
    offsets = np.cumsum(np.concatenate([*sizes, [len(record) for record in last]]))[:-1]
    with (folder / "train.idx").open("wb") as file:
        file.writelines(recordio.index_lines(np.arange(len(offsets)), offsets))


@kept
def cifar(bench: Bench, folder: Path, per_batch: int) -> None:
    """CIFAR-10's binary form."""
    pool = np.stack([np.asarray(each) for each in crops(bench.photos, [(32, 32)] * _DISTINCT)])
    planes, rng = pool.transpose(0, 3, 1, 2).reshape(_DISTINCT, -1), np.random.RandomState(0)
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir()
    for name in (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"):
        images = planes[rng.randint(0, _DISTINCT, per_batch)]
        images[:, 528:536] = rng.randint(0, 256, (per_batch, 8))  # so that no two are alike
        labels = (rng.permutation(per_batch) % 10).astype(np.uint8)
        np.column_stack([labels, images]).tofile(batches / name)


@kept
def imagenet(bench: Bench, folder: Path, classes: int, mean_bytes: int) -> None:
    """TFRecords of 30 training and 2 validation images a class, mixed, 1,250 to a shard."""
    pool, numbers = _pool(bench, 32 * classes, mean_bytes), itertools.count()
    for split, per_class in (("train", 30), ("validation", 2)):
        labels = np.random.RandomState(0).permutation(per_class * classes) % classes + 1
        shards = np.array_split(labels, -(-len(labels) // 1250))
        (folder / split).mkdir()
        for place, shard in enumerate(shards):
            with (folder / split / f"{split}-{place:05d}-of-{len(shards):05d}").open("wb") as file:
                for label, number in zip(shard.tolist(), numbers, strict=False):
                    features = {
                        "image/encoded": numbered(pool, number),
                        "image/class/label": label,
                        "image/class/synset": b"n%08d" % label,
                        "image/class/text": b"class %d" % label,
                        "image/channels": 3,
                        "image/colorspace": b"RGB",
                        "image/filename": b"n%08d_%d.JPEG" % (label, number),
                        "image/format": b"JPEG",
                    }
                    file.write(tfrecord.frame(encode_example(features)))


@kept
def tree(bench: Bench, folder: Path, images: int, classes: int, mean_bytes: int) -> None:
    """A folder of classes."""
    pool = _pool(bench, images, mean_bytes)
    for label in range(classes):
        (parent := folder / f"class{label:04d}").mkdir()
        for number in range(label * images // classes, (label + 1) * images // classes):
            (parent / f"{number:08d}.jpg").write_bytes(numbered(pool, number))


@kept
def photographs(bench: Bench, folder: Path, count: int) -> None:
    """Two classes of 2048 x 1536 JPEGs, a quarter of them upright. A smaller set starts alike."""
    sizes = [(1536, 2048) if n % 4 == 3 else (2048, 1536) for n in range(DISTINCT_PHOTOGRAPHS)]
    pool = [encoded(image, "JPEG", quality=92) for image in crops(bench.photos, sizes[:count])]
    for number in range(count):
        (parent := folder / f"class{2 * number // count}").mkdir(exist_ok=True)
        (parent / f"{number:08d}.jpg").write_bytes(numbered(pool, number))


@kept
def pairs(bench: Bench, folder: Path, count: int) -> None:
    """Images of 1024 x 1024, and masks of 19 classes: grey and palette in turn."""
    images = crops(bench.photos, [(1024, 1024)] * min(count, _DISTINCT // 2))
    pool = [encoded(image, "JPEG", quality=90) for image in images]
    masks = [_mask(image, has_palette=place % 2 == 1) for place, image in enumerate(images)]
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for number in range(count):
        (folder / "images" / f"{number:05d}.jpg").write_bytes(numbered(pool, number))
        (folder / "masks" / f"{number:05d}.png").write_bytes(masks[number % len(masks)])


def _mask(image: Image.Image, *, has_palette: bool) -> bytes:
    """Regions with smooth edges, from the image's brightness."""
    smooth = image.convert("L").resize((4, 4)).resize(image.size)
    mask = smooth.point([value * 19 // 256 for value in range(256)])
    if has_palette:
        mask.putpalette(np.random.RandomState(0).bytes(3 * 256))
    return encoded(mask, "PNG")
