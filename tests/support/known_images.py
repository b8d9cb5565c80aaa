"""A small tree of lossless images whose pixels and labels a test knows, and splits of it."""

import json
from types import SimpleNamespace

import numpy as np
from PIL import Image

from shardsmith.pipelines.split import split

FORMATS = ("recordio", "tfrecord", "webdataset", "array", "folder", "parquet", "huggingface")
QUIETLY = {"workers": 1, "quiet": True}
CLASS_NAMES = ("ant", "bee", "cat", "dog")
PER_CLASS = {"train": 6, "val": 2}


def write_tree(root, shape=(10, 12, 3)):
    """Returns each split's (pixels, label) pairs, in torchvision's order."""
    rng, known = np.random.RandomState(0), {}
    for part, count in PER_CLASS.items():
        for label, name in enumerate(CLASS_NAMES):
            (root / part / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.randint(0, 256, shape, np.uint8)
                Image.fromarray(pixels).save(root / part / name / f"{number}.png")
                known.setdefault(part, []).append((pixels, label))
    return known


def split_tree(source, out, kind, **options):
    """Three clients, each of which lacks two classes. Returns each one's rows of the source."""
    if kind in ("tfrecord", "webdataset", "parquet", "huggingface"):
        options = {"max_per_file": 4, "shuffle": False, **options}
    scheme = {"clients": 3, "partition": "pathological", "classes_per_client": 2}
    split(source, out, format=kind, **QUIETLY, **scheme, **options)
    return json.loads((out / "partition.json").read_text())["clients"]


def split_every_way(root):
    """The tree, one split of it in each format, and the samples that each client should have."""
    known = write_tree(root / "tree")
    rows = {kind: split_tree(root / "tree", root / kind, kind) for kind in (*FORMATS, "indices")}
    clients = [[known["train"][row] for row in own] for own in rows["indices"]]
    assert all(len({label for _, label in own}) == 2 for own in clients)
    return SimpleNamespace(root=root, clients=clients, **known)


def as_bytes(pairs):
    """Images and labels in a form that compares exactly."""
    return [(np.shape(image), np.asarray(image).tobytes(), int(label)) for image, label in pairs]
