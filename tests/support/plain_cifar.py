"""Small CIFAR sets in the four official forms, written without shardsmith."""

import pickle
import struct
import tarfile
from collections import namedtuple

import numpy as np

Cifar = namedtuple("Cifar", "folder images labels test_images test_labels")

FOLDERS = {
    (10, "binary"): "cifar-10-batches-bin",
    (10, "python"): "cifar-10-batches-py",
    (100, "binary"): "cifar-100-binary",
    (100, "python"): "cifar-100-python",
}


def python2_pickle(value):
    """What Python 2's cPickle writes, at protocol 2, for a dict of lists, strings and arrays."""
    return b"\x80\x02" + _opcodes(value) + b"."


def _opcodes(value):
    if isinstance(value, str):
        return b"U" + bytes([len(value)]) + value.encode()
    if isinstance(value, int):
        return b"J" + struct.pack("<i", value)
    if isinstance(value, list):
        return b"](" + b"".join(map(_opcodes, value)) + b"e"
    if isinstance(value, dict):
        return b"}(" + b"".join(_opcodes(each) for pair in value.items() for each in pair) + b"u"
    return (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
        + b"".join(map(_opcodes, value.shape))
        + b"\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        + b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T"
        + struct.pack("<i", value.size)
        + value.tobytes()
        + b"tb"
    )


def batch_bytes(images, labels, classes, form, dumps=python2_pickle):
    rows, coarse = images.reshape(len(labels), 3072), [label // 5 for label in labels]
    if form == "binary":
        columns = [labels] if classes == 10 else [coarse, labels]
        return np.column_stack([*columns, rows]).astype(np.uint8).tobytes()
    named = (
        {"labels": labels} if classes == 10 else {"coarse_labels": coarse, "fine_labels": labels}
    )
    return dumps({"batch_label": "a batch", **named, "data": rows})


def write_cifar(root, classes=10, form="binary", count=100, dumps=python2_pickle):
    """``count`` training images and 10 for testing. No pixel is black, so padding shows."""
    draw = np.random.RandomState(classes)
    images = draw.randint(1, 256, (count + 10, 3, 32, 32)).astype(np.uint8)
    labels = draw.randint(0, classes, count + 10).tolist()
    spans = {"train": slice(count), "test": slice(count, None)}
    if classes == 10:
        fifth = count // 5
        spans = {f"data_batch_{n + 1}": slice(n * fifth, (n + 1) * fifth) for n in range(5)}
        spans["test_batch"] = slice(count, None)
    folder = root / FOLDERS[classes, form]
    folder.mkdir(parents=True)
    for name, span in spans.items():
        content = batch_bytes(images[span], labels[span], classes, form, dumps)
        (folder / (name + ".bin" * (form == "binary"))).write_bytes(content)
    names = [f"kind{label}" for label in range(classes)]
    if form == "binary":
        meta = "batches.meta.txt" if classes == 10 else "fine_label_names.txt"
        (folder / meta).write_text("\n".join(names) + "\n\n")
    else:
        meta, key = (
            ("batches.meta", "label_names") if classes == 10 else ("meta", "fine_label_names")
        )
        (folder / meta).write_bytes(dumps({key: names}))
    return Cifar(folder, images[:count], labels[:count], images[count:], labels[count:])


def write_archive(folder, path):
    """With the members in reverse order: the official ones are not sorted either."""
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for file in sorted(folder.iterdir(), reverse=True):
            archive.add(file, f"{folder.name}/{file.name}")
    return path


def read_pickle(path):
    """As the trainer reads it."""
    with path.open("rb") as file:
        return pickle.loads(pickle.load(file))
