"""A class subset with TensorFlow: parse in tf.data, filter in Python, write, then index."""

import random
import struct
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.baselines.arguments import run

IMAGE, LABEL = "image/encoded", "image/class/label"
FEATURES = {
    IMAGE: tf.io.FixedLenFeature([], tf.string),
    LABEL: tf.io.FixedLenFeature([], tf.int64),
}


def select(folder: Path, new_labels: dict[int, int]) -> list[tuple[bytes, int]]:
    files = sorted(map(str, folder.iterdir()))
    batches = (
        tf.data.TFRecordDataset(files, buffer_size=2**20)
        .batch(64)
        .map(lambda batch: tf.io.parse_example(batch, FEATURES), tf.data.AUTOTUNE)
        .prefetch(tf.data.AUTOTUNE)
    )
    return [
        (image, new_labels[label])
        for batch in batches.as_numpy_iterator()
        for image, label in zip(batch[IMAGE], batch[LABEL], strict=True)
        if label in new_labels
    ]


def write(path: Path, records: list[tuple[bytes, int]]) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for image, label in records:
            example = tf.train.Example()
            example.features.feature[IMAGE].bytes_list.value.append(image)
            example.features.feature[LABEL].int64_list.value.append(label)
            writer.write(example.SerializeToString())


def index(shard: Path, path: Path) -> None:
    """DALI's index, made here to spare a tfrecord2idx process for each shard."""
    with shard.open("rb") as file, path.open("w") as lines:
        while head := file.read(8):
            start, size = file.tell() - 8, struct.unpack("<Q", head)[0] + 16
            lines.write(f"{start} {size}\n")
            file.seek(start + size)


def subset(source: Path, out: Path, _cores: int, classes: int, wanted: int, *shards: int) -> None:
    chosen = random.Random(0).sample(range(1, classes + 1), wanted)
    new_labels = {label: place for place, label in enumerate(chosen, 1)}
    for split, count in zip(("train", "validation"), shards, strict=True):
        records = select(source / split, new_labels)
        (out / split).mkdir()
        (out / "idx_files" / split).mkdir(parents=True)
        for number, rows in enumerate(np.array_split(range(len(records)), count)):
            shard = out / split / f"{split}-{number:05d}-of-{count:05d}"
            write(shard, [records[row] for row in rows])
            index(shard, out / "idx_files" / split / f"{shard.name}.idx")


if __name__ == "__main__":
    run(subset)
