"""Small sources of every kind. Each image is one flat grey, whose value says which it is."""

import gzip
import struct

import numpy as np

from tests.support.files import put, tar_of
from tests.support.image_bytes import saved
from tests.support.plain_recordio import write_rec
from tests.support.plain_tfrecord import write_shard

CLASSES = ("ant", "bee", "cat")
# The label of each grey value, in the order of a tree.
LABELS = {grey: grey // 8 for grey in range(24)}


def flat(grey, width=8, height=8, kind="PNG", **settings):
    return saved(np.full((height, width, 3), grey, np.uint8), kind, **settings)


def name_of(grey):
    return f"{CLASSES[LABELS[grey]]}/{grey:02d}.png"


def tree(root):
    for grey in LABELS:
        put(root / name_of(grey), flat(grey))
    return root


def tree_with_val(root):
    """The validation image of label k has the grey 100 + k."""
    tree(root / "train")
    for label, name in enumerate(CLASSES):
        put(root / "val" / name / "v.png", flat(100 + label))
    return root


def pairs(root, count=10):
    """Image n has the grey n, and its mask the value n + 1."""
    for n in range(count):
        put(root / "images" / f"{n:03d}.png", flat(n))
        put(root / "masks" / f"{n:03d}.png", saved(np.full((8, 8), n + 1, np.uint8)))
    return root / "images", root / "masks"


def listed(root):
    lines = [f"{name_of(grey)},{label}\n" for grey, label in LABELS.items()]
    return put(tree(root) / "list.csv", "path,label\n" + "".join(lines))


def tars(root):
    members = [
        member
        for grey, label in LABELS.items()
        for member in ((f"d/{grey}.png", flat(grey)), (f"d/{grey}.cls", b"%d" % label))
    ]
    put(root / "train-0.tar", tar_of(members[:20]))
    put(root / "train-1.tar.gz", gzip.compress(tar_of(members[20:])))
    return root


def idx_files(root):
    images = struct.pack(">4I", 0x803, 24, 8, 8) + b"".join(bytes([grey]) * 64 for grey in LABELS)
    put(root / "train-images-idx3-ubyte.gz", gzip.compress(images))
    put(root / "train-labels-idx1-ubyte", struct.pack(">2I", 0x801, 24) + bytes(LABELS.values()))
    return root


def cifar_100(root):
    """The last four images are the test set."""
    records = [bytes([0, label]) + bytes([grey]) * 3072 for grey, label in LABELS.items()]
    put(root / "cifar-100-binary/train.bin", b"".join(records[:20]))
    put(root / "cifar-100-binary/test.bin", b"".join(records[20:]))
    return root


def recordio(root):
    return write_rec(root, [(grey, label, flat(grey)) for grey, label in LABELS.items()])


def tfrecords(root):
    examples = [{"image/encoded": [flat(n)], "image/class/label": [LABELS[n]]} for n in LABELS]
    return write_shard(root / "train-00000-of-00001", examples).parent
