"""Tiny images in the layouts, and the numbers, that the manual's recipes need."""

import io
import shutil

import numpy as np
from PIL import Image

from shardsmith.formats.recordio import codec as recordio
from shardsmith.formats.tfrecord import codec as tfrecord
from shardsmith.formats.tfrecord.example import encode_example
from shardsmith.policy.classes import NAMED_SUBSETS
from tests.support.files import put


def image(shade, kind="JPEG"):
    encoded = io.BytesIO()
    Image.new("L", (8, 8), shade).save(encoded, kind)
    return encoded.getvalue()


def write_stand_ins(raw, sample):
    shutil.copytree(sample / "photos/train", raw / "birds")
    shutil.copytree(sample / "cifar", raw / "cifar")
    write_ms1m(raw / "ms1m")
    write_imagenet(raw / "imagenet", raw / "imagenet-tfrecords")
    write_celebamask(raw / "CelebAMask-HQ")


def write_ms1m(folder):
    """Enough identities of 61 images for one preset, and of 101 for the other."""
    labels = np.repeat(np.arange(21_000), [61] * 12_500 + [101] * 8_500)
    keys = np.arange(1, len(labels) + 1)
    records, sizes = recordio.frame_images([b"P5 1 1 255\n\x80"] * len(labels), labels, keys)
    put(folder / "train.rec", records)
    put(folder / "train.idx", b"".join(recordio.index_lines(keys, np.cumsum(sizes) - sizes)))


def write_imagenet(tree, shards):
    for folder, split, count in (("train", "train", 3), ("val", "validation", 1)):
        records = []
        for label, synset in enumerate(sorted(NAMED_SUBSETS["imagenet100"]), start=1):
            for number in range(count):
                put(tree / folder / synset / f"{number}.JPEG", jpeg := image(label + number))
                named = {"image/class/label": label, "image/class/synset": synset}
                records.append(tfrecord.frame(encode_example({"image/encoded": jpeg, **named})))
        put(shards / f"{split}-00000-of-00001", b"".join(records))


def write_celebamask(root):
    lines = ["idx orig_idx orig_file"]
    for number, original in enumerate([5, 170_000, 190_000]):
        put(root / f"CelebA-HQ-img/{number}.jpg", image(50 * number))
        put(root / f"CelebAMask-HQ-mask-anno/0/{number:05d}_skin.png", image(255, "PNG"))
        lines.append(f"{number} {original} {original + 1:06d}.jpg")
    put(root / "CelebA-HQ-to-CelebA-mapping.txt", "\n".join(lines).encode())
