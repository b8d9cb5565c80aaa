"""Pairs to TFRecords with Pillow and tf.train.Example, in a thread for each file."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from benchmarks.baselines.arguments import run


def write(path: Path, images: list[Path], size: int) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for file in images:
            image = Image.open(file).convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
            mask = Image.open(file.parents[1] / "masks" / f"{file.stem}.png")
            labels = np.asarray(mask.resize((size, size), Image.Resampling.NEAREST))
            example = tf.train.Example()
            for key, value in (("image", image), ("mask", labels), ("portrait_mask", labels > 0)):
                example.features.feature[key].bytes_list.value.append(value.tobytes())
            writer.write(example.SerializeToString())


def pack(source: Path, out: Path, _cores: int, size: int, per_file: int) -> None:
    images = sorted((source / "images").iterdir())
    random.Random(0).shuffle(images)
    starts = range(0, len(images), per_file)
    files = {
        out / f"train-{number:05d}-of-{len(starts):05d}.tfrecord": images[start : start + per_file]
        for number, start in enumerate(starts)
    }
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(lambda path: write(path, files[path], size), files))


if __name__ == "__main__":
    run(pack)
