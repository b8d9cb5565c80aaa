"""A tiny source and a command for every pipeline, and a way to compare what they write."""

import hashlib
import io
from pathlib import Path

import numpy as np
from PIL import Image

from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import encode_example
from tests.support.files import put
from tests.support.trees import hub_table, put_table

# Paths are relative to the folder that `write_sources` filled.
COMMANDS = {
    "face": "face faces --identities 8 --clients 2 --min-images 1 --pool all",
    "federated": "face faces --preset federated --identities 8 --clients 2 --min-images 3 "
    "--probe-images 2 --pool all",
    "cifar": "cifar cifar --clients 2 --batch-size 2 --val 0.1",
    "imagenet": "imagenet imagenet --num-classes 3 --train-shards 2 --val-shards 1",
    "imagefolder": "imagefolder photos --size 24 --num-classes 3",
    "segmentation": "segmentation pairs/images --masks pairs/masks --size 24 --max-per-file 14",
    "split": "split photos --clients 3 --format webdataset --max-bytes 40kB",
    "parquet": "split photos --clients 3 --format parquet --max-per-file 6",
    "huggingface": "split hub --clients 3 --format huggingface --max-per-file 3",
    "pfllib": "split hub --clients 3 --format pfllib --client-test 0.25",
    "sweep": "sweep photos --alpha 0.5,1 --clients 3",
}
# Each of these then takes several tasks, and an array is saved on its way.
SMALL_BATCHES = "--batch-bytes=2000"


def command(name, out, *more):
    pipeline, source, *flags = COMMANDS[name].split()
    return [pipeline, source, str(out), *flags, SMALL_BATCHES, *map(str, more)]


def image(seed, kind="JPEG", side=24, mode="RGB"):
    pixels = np.random.RandomState(seed).randint(0, 256, (side, side, 3), np.uint8)
    image = Image.fromarray(pixels if mode == "RGB" else pixels[..., 0] % 3)
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def write_faces(folder, labels, payload_of=image):
    records = [
        recordio.frame(recordio.pack_header(label, key) + payload_of(key))
        for key, label in enumerate(labels, 1)
    ]
    offsets = np.cumsum([0, *map(len, records[:-1])])
    put(folder / "train.rec", b"".join(records))
    put(folder / "train.idx", b"".join(b"%d\t%d\n" % pair for pair in enumerate(offsets, 1)))


def write_photos(folder, per_class=12):
    for n in range(4 * per_class):
        put(folder / f"class{n % 4}" / f"{n:03d}.jpg", image(n))
    return folder


def write_sources(root):
    write_faces(root / "faces", [n // 6 for n in range(72)])
    write_photos(root / "photos")
    rows = hub_table(image=[{"bytes": image(n, "BMP", mode="L"), "path": None} for n in range(24)])
    put_table(root / "hub/train.parquet", rows, compression="zstd")  # so that it is unpacked
    for n, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        records = np.random.RandomState(n).randint(0, 256, (4, 3073), np.uint8)
        records[:, 0] = (4 * n + np.arange(4)) % 10
        put(root / "cifar" / f"{name}.bin", records.tobytes())
    for name in ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001"):
        seeds = range(sum(name.encode()) * 24, (sum(name.encode()) + 1) * 24)
        examples = [{"image/encoded": image(n), "image/class/label": n % 4 + 1} for n in seeds]
        put(root / "imagenet" / name, b"".join(tfrecord.frame(encode_example(e)) for e in examples))
    for n in range(24):
        put(root / "pairs/images" / f"{n}.jpg", image(n))
        put(root / "pairs/masks" / f"{n}.png", image(n, "PNG", mode="L"))
    return root


def tree(folder):
    """The MD5 of every file below a folder, and None for every folder, hidden ones too."""
    return {
        str(path.relative_to(folder)): hashlib.md5(path.read_bytes()).hexdigest()
        if path.is_file()
        else None
        for path in sorted(Path(folder).rglob("*"))
    }
