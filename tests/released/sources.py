"""Small sources of every kind, written without shardsmith. A change here changes the digests."""

import functools
import gzip
import io
import struct
from collections import namedtuple

import numpy as np
from PIL import Image

from tests.support.files import put, tar_of
from tests.support.plain_cifar import write_cifar
from tests.support.plain_recordio import insightface, write_rec
from tests.support.plain_tfrecord import example, framed, write_shard

Sample = namedtuple("Sample", "path label payload")

CLASSES = ("ant", "bee", "cat", "dog", "eel", "fox")
TRAIN_COUNTS = (14, 12, 11, 9, 8, 6)
# The places, in the training split, of the images that a dirty source has cut short.
BAD = (2, 15, 16, 59)
SIDE = 12
PAIRS = 24
COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 200, 0), (0, 0, 200), (90, 90, 0)], np.uint8)


def noise(seed, *shape, top=256):
    return np.random.RandomState(seed).randint(0, top, shape).astype(np.uint8)


def encoded(pixels, kind="PNG", **settings):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **settings)
    return file.getvalue()


def gzipped(content):
    """`gzip.compress` writes a header that varies with the version of Python."""
    file = io.BytesIO()
    with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=0, mtime=0) as packed:
        packed.write(content)
    return file.getvalue()


def blue_of(label):
    """The mean blue of a class, by which it is known after any resizing."""
    return 30 + 40 * label


def _sample(number, label, height, width):
    pixels = noise(number, height, width, 3, top=48) + np.uint8(100)
    pixels[..., 2] = blue_of(label)
    kind, ending = ("PNG", "png") if number % 3 == 0 else ("JPEG", "jpg")
    return Sample(f"{CLASSES[label]}/{number:03d}.{ending}", label, encoded(pixels, kind))


@functools.cache
def samples(split="train"):
    """JPEG and PNG images of one size, in the order of a tree of classes."""
    counts, first = (TRAIN_COUNTS, 0) if split == "train" else ([2] * len(CLASSES), 100)
    labels = np.repeat(range(len(CLASSES)), counts).tolist()
    return [_sample(n, label, SIDE, SIDE) for n, label in enumerate(labels, first)]


def dirty_samples():
    return [
        each._replace(payload=each.payload[:-60]) if n in BAD else each
        for n, each in enumerate(samples())
    ]


@functools.cache
def varied_samples():
    """Of many shapes, some large enough to decode at a reduced scale, and of several modes."""
    found = [_sample(200 + n, n // 4, 20 + 9 * n, 130 - 7 * n) for n in range(12)]
    exif = Image.Exif()
    exif[0x0112] = 6
    odd = {
        "grey.jpg": encoded(noise(1, 30, 20), "JPEG"),
        "progressive.jpg": encoded(noise(2, 70, 90, 3), "JPEG", progressive=True),
        "rgba.png": encoded(noise(3, 20, 30, 4)),
        "turned.jpg": encoded(noise(4, 20, 30, 3), "JPEG", exif=exif),
    }
    return [*found, *(Sample(f"dog/{name}", 3, payload) for name, payload in odd.items())]


@functools.cache
def faces():
    """40 identities of 3 to 7 images each."""
    labels = [label for label in range(40) for _ in range(3 + label * 3 % 5)]
    return [Sample(None, label, encoded(noise(n, 4, 4, 3))) for n, label in enumerate(labels)]


def mask_of(number):
    return noise(number, 4, 4, top=len(COLOURS)).repeat(4, 0).repeat(4, 1)


def image_of(number):
    return noise(500 + number, 16, 16, 3)


def digits():
    return noise(7, len(samples()), 8, 8)


def _tree(root, members):
    for each in members:
        put(root / each.path, each.payload)


def _examples(members, base=0):
    return [
        {
            "image/filename": [each.path.encode()],
            "image/encoded": [each.payload],
            "image/class/label": [each.label + base],
            "image/class/synset": [b"n%08d" % (each.label + 1)],
            "image/object/bbox/xmin": [0.25, 0.5],
        }
        for each in members
    ]


def _rec(folder, members):
    write_rec(folder, [(key, each.label, each.payload) for key, each in enumerate(members)])


def _write_labelled(root):
    train, val = samples(), samples("val")
    _tree(root / "folder", train)
    _tree(root / "with-val/train", train)
    _tree(root / "with-val/val", val)
    _tree(root / "dirty", dirty_samples())
    _tree(root / "varied", varied_samples())
    for label, name in enumerate(("1", "2", "10")):
        for each in train[label * 3 : label * 3 + 3]:
            put(root / "numbered" / name / each.path.split("/")[1], each.payload)
    _tree(root / "listed", train)
    rows = "".join(f"{each.path},{each.label},site{n % 3}\n" for n, each in enumerate(train))
    put(root / "listed/list.csv", "path,label,site\n" + rows)
    _rec(root / "recordio", train)
    _rec(root / "dirty-recordio", dirty_samples())
    for number, members in enumerate((train[:25], train[25:])):
        name = f"train-{number:05d}-of-00002"
        write_shard(root / "tfrecord" / name, _examples(members))
        records = b"".join(framed(example(each)) for each in _examples(members))
        put(root / "tfrecord-gzip" / name, gzipped(records))
        files = [
            member
            for each in members
            for member in ((each.path, each.payload), (each.path[:-3] + "cls", b"%d" % each.label))
        ]
        put(root / f"webdataset/train-{number}.tar", tar_of(files))
    renamed = [{"jpeg": [each.payload], "kind": [each.label]} for each in train]
    write_shard(root / "other-keys/train-00000-of-00001", renamed)
    for number in range(3):
        name = f"imagenet/train/train-{number:05d}-of-00003"
        write_shard(root / name, _examples(train[number::3], base=1))
    write_shard(root / "imagenet/validation/validation-00000-of-00001", _examples(val, base=1))


def _write_fixed(root):
    write_cifar(root / "cifar10", 10, "binary")
    write_cifar(root / "cifar100", 100, "python")
    labels = bytes(each.label for each in samples())
    images = struct.pack(">4I", 0x803, *digits().shape) + digits().tobytes()
    put(root / "mnist/train-images-idx3-ubyte.gz", gzipped(images))
    put(root / "mnist/train-labels-idx1-ubyte", struct.pack(">2I", 0x801, len(labels)) + labels)


def _write_faces(root):
    members = faces()
    records = insightface([each.label for each in members])
    images = [(key, each.label, each.payload) for key, each in enumerate(members, start=1)]
    write_rec(root / "faces", [*images, *records[len(members) :]])
    _rec(root / "faces-plain", members)


def _write_pairs(root):
    for n in range(PAIRS):
        image, mask, name = encoded(image_of(n)), encoded(mask_of(n)), f"{n:03d}.png"
        put(root / "pairs/images" / name, image)
        put(root / "pairs/masks" / name, mask)
        put(root / "coloured" / name, encoded(COLOURS[mask_of(n)]))
        put(root / "dirty-pairs/images" / name, image[:-60] if n in (3, 11) else image)
        if n != 7:
            put(root / "dirty-pairs/masks" / name, mask)
    rows = [f"{n},part{n},{r},{g},{b}\n" for n, (r, g, b) in enumerate(COLOURS.tolist())]
    put(root / "palette.csv", "label,name,r,g,b\n" + "".join(rows))
    lines = ["idx orig_idx orig_file\n"]
    for n, original in enumerate((5, 170_000, 9, 190_000, 12, 40)):
        put(root / f"celeba/CelebA-HQ-img/{n}.jpg", encoded(noise(n, 64, 64, 3), "JPEG"))
        for place, part in enumerate(("skin", "nose", "l_brow", "hair")):
            mask = encoded((mask_of(4 * n + place) > place) * np.uint8(255))
            put(root / f"celeba/CelebAMask-HQ-mask-anno/0/{n:05d}_{part}.png", mask)
        lines.append(f"{n} {original} {original + 1:06d}.jpg\n")
    put(root / "celeba/CelebA-HQ-to-CelebA-mapping.txt", "".join(lines))


def _write_tables(root):
    rows = [
        f"{each.path},site{n % 4},p{n * 7 % 20},{20 + n * 13 % 47}\n"
        for n, each in enumerate(samples())
    ]
    put(root / "metadata.csv", "path,site,patient,age\n" + "".join(rows))
    put(root / "counts.csv", "client,ant,bee,dog\nnorth,8,0,3\nsouth,2,10,4\n")
    put(root / "shares.csv", "0.5,0.25,0,1,0.5,0.5\n0.5,0.5,1,0,0.25,0.5\n")
    put(root / "classes.txt", "eel\nant\ncat\n")


def write_sources(root):
    for write in (_write_labelled, _write_fixed, _write_faces, _write_pairs, _write_tables):
        write(root)
    return root
