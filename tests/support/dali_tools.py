"""DALI's own index maker and readers, on the CPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from nvidia.dali import Pipeline, fn, tfrecord, types


def tfrecord2idx(shard, index):
    """The index that DALI's tool writes for a shard."""
    tool = Path(sys.executable).with_name("tfrecord2idx")
    subprocess.run([sys.executable, tool, shard, index], check=True)
    return index.read_bytes()


def read_tfrecords(shards, indexes, **options):
    """One epoch of ImageNet records, as (encoded image, RGB pixels, label)."""

    def reader():
        features = {
            "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
            "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
        }
        found = fn.readers.tfrecord(**_files(shards, indexes), features=features, **options)
        return found["image/encoded"], found["image/class/label"]

    return _epoch(reader, options.get("num_shards", 1))


def read_recordio(rec, index):
    """One epoch of a RecordIO file in the plain layout, likewise."""
    return _epoch(lambda: fn.readers.mxnet(**_files([rec], [index])))


def read_tars(shards):
    """One epoch of WebDataset shards of PNGs, likewise. DALI gives a label as its text's bytes."""
    settings = {"paths": [*map(str, shards)], "ext": ["jpg;png", "cls"], "name": "reader"}
    samples = _epoch(lambda: fn.readers.webdataset(**settings, missing_component_behavior="error"))
    return [(encoded, pixels, int(chr(digit))) for encoded, pixels, digit in samples]


def _files(shards, indexes):
    return {"name": "reader", "path": [*map(str, shards)], "index_path": [*map(str, indexes)]}


def _epoch(reader, parts=1):
    pipeline = Pipeline(batch_size=1, num_threads=1, device_id=None)
    with pipeline:
        encoded, label = reader()
        pixels = fn.decoders.image(encoded, device="cpu", output_type=types.RGB)
        pipeline.set_outputs(encoded, pixels, label)
    pipeline.build()
    samples = []
    for _ in range(pipeline.epoch_size("reader") // parts):
        encoded, pixels, label = (np.array(output[0]) for output in pipeline.run())
        samples.append((encoded.tobytes(), pixels, label.item()))
    return samples
