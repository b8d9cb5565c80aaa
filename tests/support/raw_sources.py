"""The same samples, written as each kind of raw source. Every image occurs twice."""

import dataclasses
import gzip
import json
import random
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io

from tests.support import plain_recordio
from tests.support.files import put, tar_of
from tests.support.plain_tfrecord import write_shard
from tests.support.trees import CLASSES, flat, hub_table, put_table

NUMBERS = ("0", "1", "2")
ALL = ("train", "val", "test")


class Sample(NamedTuple):
    number: int
    split: str
    label: int
    grey: int

    @property
    def name(self):
        return CLASSES[self.label]

    @property
    def image(self):
        return flat(self.grey)

    @property
    def file(self):
        return f"{self.number:03d}.png"


def drawn(seed, splits):
    """Samples in no order. Each split has every class, and each grey occurs twice."""
    dice = random.Random(seed)
    places = [(s, label) for s in splits for label in range(3) for _ in range(dice.randint(1, 4))]
    places += [("train", 0)] * (len(places) % 2)
    dice.shuffle(places)
    greys = dice.sample(range(len(places)), len(places))
    return [Sample(n, *place, greys[n] // 2) for n, place in enumerate(places)]


def by_split(samples):
    return {s: own for s in ALL if (own := [each for each in samples if each.split == s])}


def hidden(samples):
    """With two more, of a test split whose labels are kept secret."""
    return [*samples, Sample(900, "test", -1, 200), Sample(901, "test", -1, 201)]


# Writers. Each returns the path to name, or None for the root.


def folders(pattern, *clutter):
    def write(root, samples):
        for each in samples:
            place = pattern.format(split=each.split, name=each.name, site=f"s{each.number % 2}")
            put(root / place / each.file, each.image)
        for name in clutter:
            put(root / name, flat(250) if name.endswith(".png") else "notes")

    return write


def folders_with_annotations(root, samples):
    folders("objects/{name}")(root, samples)
    for name in CLASSES:
        (root / "boxes" / name).mkdir(parents=True)
        scipy.io.savemat(root / "boxes" / name / "annotation_1.mat", {"box": np.arange(4)})
    np.savez(root / "boxes/statistics.npz", mean=np.zeros(3))


def folders_with_archive(root, samples):
    folders("{split}/{name}")(root, samples)
    put(root / "train.tar", tar_of([(each.file, each.image) for each in samples]))


def folders_with_archives(root, samples):
    folders("images/{name}")(root, samples)
    put(root / "downloads/all.tgz", gzip.compress(tar_of([(e.file, e.image) for e in samples])))


def table(header, line):
    def write(root, samples):
        for each in samples:
            put(root / "pictures" / each.file, each.image)
        return put(root / "labels.csv", "\n".join([header, *map(line, samples)]))

    return write


def imagefolder(root, samples):
    for name, own in by_split(samples).items():
        lines = (json.dumps({"file_name": each.file, "label": each.name}) for each in own)
        put(root / name / "metadata.jsonl", "\n".join(lines))
    folders("{split}")(root, samples)


def recordio(root, samples):
    for name, own in by_split(samples).items():
        records = [(key, each.label, each.image) for key, each in enumerate(own)]
        for file in plain_recordio.write_rec(root / "scratch", records).iterdir():
            file.rename(root / f"{name}{file.suffix}")
    (root / "scratch").rmdir()


def recordio_in_folders(root, samples):
    for name, own in by_split(samples).items():
        plain_recordio.write_rec(root / name, [(n, e.label, e.image) for n, e in enumerate(own)])
        for file in list((root / name).iterdir()):
            file.rename(file.with_stem(name))


def tfrecords(pattern, image="image", label="label"):
    def write(root, samples):
        for name, own in by_split(samples).items():
            examples = [{image: [each.image], label: [each.label]} for each in own]
            write_shard(root / pattern.format(name), examples)

    return write


def tfds(root, samples):
    tfrecords("pets-{}.tfrecord-00000-of-00001")(root, hidden(samples))
    write_shard(root / "pets-extra.tfrecord-00000-of-00001", [{"image": [flat(9)], "label": [0]}])
    put(root / "label.labels.txt", "\n".join(CLASSES))


def tars(field, text, pattern="{}-00000{}.tar"):
    def write(root, samples):
        for name, own in by_split(samples).items():
            for number, half in enumerate((own[::2], own[1::2])):
                pairs = ([(e.file, e.image), (f"{e.number:03d}.{field}", text(e))] for e in half)
                content = tar_of([member for pair in pairs for member in pair])
                put(
                    root / pattern.format(name, number),
                    gzip.compress(content) if number else content,
                )

    return write


cls_tars = tars("cls", lambda each: b"%d" % each.label)
json_tars = tars("json", lambda each: json.dumps({"kind": each.name}).encode())


json_numbers = tars("json", lambda each: json.dumps({"kind": str(each.label)}).encode())
CARS = ("911", "beetle", "golf")


def tars_by_class(root, samples):
    for label, name in enumerate(CARS):
        text, own = json.dumps({"kind": name}).encode(), [e for e in samples if e.label == label]
        pairs = ([(each.file, each.image), (f"{each.number:03d}.json", text)] for each in own)
        put(root / f"{label:05d}.tar", tar_of([member for pair in pairs for member in pair]))


def tars_beside_tables(root, samples):
    """As img2dataset writes them."""
    cls_tars(root, samples)
    pq.write_table(pa.table({"url": ["a", "b"], "width": [1, 2]}), root / "train-000000.parquet")


def tars_beside_notes(root, samples):
    cls_tars(root, samples)
    put(root / "docs/about.txt", "notes")


def rows_of(samples, names=CLASSES, **columns):
    images = [{"bytes": each.image, "path": each.file} for each in samples]
    cells = {title: list(map(cell, samples)) for title, cell in columns.items()}
    return hub_table([], names, **{"image": images, "label": [e.label for e in samples], **cells})


def hub(pattern, names=CLASSES, **columns):
    def write(root, samples):
        for name, own in by_split(samples).items():
            put_table(root / pattern.format(name), rows_of(own, names, **columns))

    return write


hub_files = hub("data/{}-00000-of-00001.parquet")


def one_table(name, **columns):
    return lambda root, samples: put_table(root / name, rows_of(samples, **columns))


def configs(root, samples):
    hub("wanted/{}/0000.parquet")(root, samples)
    hub("other/{}/0000.parquet")(root, samples[:9])


def hub_cache(root, samples):
    hub_files(root / "snapshots/new", samples)
    hub_files(root / "snapshots/old", samples[:9])
    put(root / "refs/main", "new")
    (root / "blobs").mkdir()


def saved_to_disk(root, samples):
    hub("{}/data-00000-of-00001.arrow")(root, samples)
    put(root / "dataset_dict.json", json.dumps({"splits": list(by_split(samples))}))
    for name in by_split(samples):
        files = [{"filename": "data-00000-of-00001.arrow"}]
        put(root / name / "state.json", json.dumps({"_data_files": files}))
        put(root / name / "dataset_info.json", "{}")
        put_table(root / name / "cache-0123.arrow", rows_of(samples[:1]))


def arrays(samples, images="x_{}", labels="y_{}"):
    found = {}
    for name, own in by_split(samples).items():
        found[images.format(name)] = np.stack([np.full((8, 8, 3), e.grey, np.uint8) for e in own])
        found[labels.format(name)] = np.array([each.label for each in own])
    return found


def npz(*names, is_named=True):
    def write(root, samples):
        np.savez_compressed(root / "set.npz", **arrays(samples, *names))
        return root / "set.npz" if is_named else None

    return write


def npy(root, samples):
    for name, values in arrays(samples).items():
        np.save(root / name, values)


def npy_without_test_labels(root, samples):
    npy(root, hidden(samples))
    (root / "y_test.npy").unlink()


def mat(root, samples):
    for name, own in by_split(samples).items():
        images, labels = arrays(own).values()
        scipy.io.savemat(root / f"{name}_8x8.mat", {"X": np.moveaxis(images, 0, -1), "y": labels})


def mnist(root, samples):
    for name, own in zip(("train", "t10k"), by_split(samples).values(), strict=True):
        pixels = b"".join(bytes([each.grey]) * 64 for each in own)
        put(root / f"{name}-images-idx3-ubyte", struct.pack(">4I", 0x803, len(own), 8, 8) + pixels)
        labels = bytes(each.label for each in own)
        put(root / f"{name}-labels-idx1-ubyte", struct.pack(">2I", 0x801, len(own)) + labels)


def cifar(root, samples):
    for name, own in by_split(samples).items():
        records = (bytes([0, each.label]) + bytes([each.grey]) * 3072 for each in own)
        put(root / f"cifar-100-binary/{name}.bin", b"".join(records))


@dataclasses.dataclass
class Case:
    write: object
    splits: tuple = ALL
    names: tuple = CLASSES
    options: dict = dataclasses.field(default_factory=dict)

    def made(self, tmp_path, seed=0):
        samples, root = drawn(seed, self.splits), tmp_path / "in"
        root.mkdir()
        return self.write(root, samples) or root, samples


TRAIN, WITH_VAL, WITH_TEST = ("train",), ("train", "val"), ("train", "test")
SOURCES = {
    "class folders": Case(folders("{name}", "README.md", "ant/Thumbs.db"), TRAIN),
    "split folders": Case(folders("wrapper/{split}_set/{name}")),
    "a flat test folder": Case(folders("{split}/{name}", "test/1.png"), WITH_VAL),
    "images beside meta": Case(folders("images/{name}", "meta/classes.txt"), TRAIN),
    "images beside arrays of boxes": Case(folders_with_annotations, TRAIN),
    "folders beside their archive": Case(folders_with_archive),
    "folders beside a folder of archives": Case(folders_with_archives, TRAIN),
    "domains": Case(folders("{site}/{split}/{name}"), options={"levels": "site/split/label"}),
    "imagefolder": Case(imagefolder),
    "csv": Case(table("path,label,set", lambda e: f"pictures/{e.file},{e.name},{e.split}")),
    "csv of ids": Case(
        table("a,b,c", lambda each: f"{each.number:03d},{each.label},x"),
        TRAIN,
        NUMBERS,
        {"image_key": "a", "label_key": "b"},
    ),
    "recordio": Case(recordio, names=NUMBERS),
    "recordio in folders": Case(recordio_in_folders, names=NUMBERS),
    "recordio, test hidden": Case(lambda at, own: recordio(at, hidden(own)), WITH_VAL, NUMBERS),
    "tfrecord in folders": Case(tfrecords("{}/part-00000-of-00001"), names=NUMBERS),
    "tfrecord, own keys": Case(
        tfrecords("{}.tfrecord", "x", "y"), ALL, NUMBERS, {"image_key": "x", "label_key": "y"}
    ),
    "tfds": Case(tfds, WITH_VAL),
    "webdataset": Case(cls_tars, names=NUMBERS),
    "webdataset beside notes": Case(tars_beside_notes, names=NUMBERS),
    "webdataset of words": Case(json_tars, options={"label_key": "json.kind"}),
    "webdataset, test hidden as text": Case(
        lambda at, own: json_numbers(at, hidden(own)), WITH_VAL, NUMBERS, {"label_key": "json.kind"}
    ),
    "webdataset, a shard of one word that is a number": Case(
        tars_by_class, TRAIN, CARS, {"label_key": "json.kind"}
    ),
    "webdataset beside tables of notes": Case(tars_beside_tables, names=NUMBERS),
    "parquet": Case(hub_files),
    "parquet of words": Case(hub("data/{}-00000-of-00001.parquet", None, label=lambda e: e.name)),
    "parquet, test hidden": Case(lambda at, own: hub_files(at, hidden(own)), WITH_VAL),
    "parquet, split column": Case(one_table("all.parquet", split=lambda each: each.split)),
    "parquet, test rows hidden": Case(
        lambda at, own: one_table("all.parquet", split=lambda e: e.split)(at, hidden(own)), WITH_VAL
    ),
    "arrow, flag column": Case(one_table("a.arrow", is_valid=lambda e: e.split == "val"), WITH_VAL),
    "parquet configs": Case(configs, options={"config": "wanted"}),
    "the hub's cache": Case(hub_cache),
    "save_to_disk": Case(saved_to_disk),
    "npz": Case(npz(), names=NUMBERS),
    "npz in a folder": Case(npz("{}_images", "{}_labels", is_named=False), names=NUMBERS),
    "npz, own keys": Case(
        npz("{}_a", "{}_b", is_named=False), ALL, NUMBERS, {"image_key": "a", "label_key": "b"}
    ),
    "npz, test hidden": Case(lambda at, own: npz()(at, hidden(own)), WITH_VAL, NUMBERS),
    "npy, no test labels": Case(npy_without_test_labels, WITH_VAL, NUMBERS),
    "npy": Case(npy, names=NUMBERS),
    "mat": Case(mat, WITH_TEST, NUMBERS),
    "mnist": Case(mnist, WITH_TEST, NUMBERS),
    "cifar": Case(cifar, WITH_TEST, NUMBERS),
}
