"""Small sound datasets of every format, and ways to damage them that share no code with checks."""

import gzip
import json
import pickle
import shutil
import struct
import tarfile
from dataclasses import dataclass

import numpy as np
import xxhash

from shardsmith.checks.validate import validate
from shardsmith.cli.main import main
from tests.support import plain_recordio, plain_tfrecord
from tests.support.files import tar_of
from tests.support.small_builds import write_sources

_SPLIT = "split photos --clients 2 --val 0.25 --format"
_PAIRS = "segmentation pairs/images --masks pairs/masks --size 8 --val 0.25 --max-per-file 9"


@dataclass(frozen=True)
class Case:
    """``shard`` is the file to damage, and ``other`` one of another split or client."""

    command: str
    shard: str = ""
    other: str = ""
    index: str = ""
    folder: str = ""


CASES = {
    "face": Case(
        "face faces --identities 8 --clients 2 --min-images 1 --pool all",
        *("client_0000/train.rec", "client_0001/train.rec", "client_0000/train.idx"),
        "split_pretrain_8",
    ),
    "insightface": Case(
        f"{_SPLIT} recordio --layout insightface",
        *("client_0000/train.rec", "val.rec", "client_0000/train.idx"),
    ),
    "imagenet": Case(
        "imagenet imagenet --num-classes 3 --train-shards 2 --val-shards 1",
        *("train/train-00000-of-00002", "validation/validation-00000-of-00001"),
        "idx_files/train/train-00000-of-00002.idx",
    ),
    "segmentation": Case(_PAIRS, "train-00000-of-00002.tfrecord", "val-00000-of-00001.tfrecord"),
    "gzip": Case(
        f"{_PAIRS} --compression gzip",
        *("train-00000-of-00002.tfrecord", "val-00000-of-00001.tfrecord"),
    ),
    "webdataset": Case(f"{_SPLIT} webdataset", "client_0000/train-000000.tar", "val-000000.tar"),
    "array": Case(
        f"{_SPLIT} array",
        *("client_0000/train_images.npy", "val_images.npy", "client_0000/train_labels.npy"),
    ),
    "pickle": Case(
        "cifar cifar --clients 2 --batch-size 2 --val 0.1",
        *("train/train_data_000.pkl", "val/val_data.pkl", "", "dataset_split_2"),
    ),
    "folder": Case(f"{_SPLIT} folder", "client_0000/train/class0/*.jpg", "val/class0/*.jpg"),
    "indices": Case(f"{_SPLIT} indices", "partition.json", "classes.json"),
    "sweep": Case(
        "sweep photos --alpha 0.5,1 --clients 3",
        "dirichlet_alpha0.5_clients3_seed0/partition.json",
        "dirichlet_alpha1_clients3_seed0/partition.json",
        "sweep.csv",
    ),
    "federated": Case(
        "face faces --preset federated --identities 8 --clients 2 --min-images 3 "
        "--probe-images 2 --pool all"
    ),
}


class Workshop:
    """Builds each command once, and hands out copies."""

    def __init__(self, root):
        self.root, self.sources, self._built = root, write_sources(root / "sources"), {}

    def built(self, command):
        if command not in self._built:
            pipeline, source, *flags = command.split()
            flags = [str(self.sources / f) if (self.sources / f).exists() else f for f in flags]
            out = self._built[command] = self.root / f"out{len(self._built)}"
            assert (
                main([pipeline, str(self.sources / source), str(out), *flags, "--workers=1"]) == 0
            )
        return self._built[command]

    def source_of(self, command):
        return self.sources / command.split()[1].partition("/")[0]

    def copy(self, name, to):
        return shutil.copytree(self.built(CASES[name].command) / CASES[name].folder, to / "copy")


def checked(*paths, deep=False, **options):
    """Quick unless ``deep``: many tests write payloads that are no images."""
    return validate(*paths, workers=1, quiet=True, quick=not deep, deep=deep, **options)


def findings(validation, check):
    return [each for one in validation.datasets for each in one.findings if each.check == check]


def flip(path, offset, bits=1):
    content = bytearray(path.read_bytes())
    content[offset] ^= bits
    path.write_bytes(content)


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def rewrite_manifest(folder):
    """As someone would who wants the files to pass: every size and digest is made to match."""

    def match(manifest):
        manifest["files"] = [f for f in manifest["files"] if (folder / f["path"]).exists()]
        for file in manifest["files"]:
            content = (folder / file["path"]).read_bytes()
            file.update(bytes=len(content), xxh3_128=xxhash.xxh3_128_hexdigest(content))

    edit_json(folder / "manifest.json", match)


class Records:
    """A shard as a list of (label, payload), which is written back soundly framed and indexed."""

    def __init__(self, path, kind):
        self.path, self.kind = path, kind
        self.items = getattr(self, f"_read_{_FAMILY[kind]}")(path.read_bytes())

    def save(self):
        self.path.write_bytes(getattr(self, f"_write_{_FAMILY[self.kind]}")())

    def _read_rec(self, _):
        records = plain_recordio.read_rec(self.path)
        self._books = [(k, r.labels, r.payload) for k, r in records.items() if r.flag]
        return [(r.labels[0], r.payload) for r in records.values() if not r.flag]

    def _write_rec(self):
        scratch = self.path.parent / "scratch"
        images = [(key, *item) for key, item in enumerate(self.items, start=1)]
        plain_recordio.write_rec(scratch, images + self._books)
        (scratch / "train.idx").replace(self.path.with_suffix(".idx"))
        content = (scratch / "train.rec").read_bytes()
        shutil.rmtree(scratch)
        return content

    def _read_tf(self, content):
        records = plain_tfrecord.unframed(
            gzip.decompress(content) if self.kind == "gzip" else content
        )
        examples = map(plain_tfrecord.parsed, records)
        return [(each.pop("image/class/label", [None])[0], each) for each in examples]

    def _write_tf(self):
        labelled = [e if n is None else {"image/class/label": [n], **e} for n, e in self.items]
        records = [plain_tfrecord.framed(plain_tfrecord.example(each)) for each in labelled]
        if self.kind == "imagenet":
            sizes = list(map(len, records))
            index = (
                self.path.parents[1] / "idx_files" / self.path.parent.name / f"{self.path.name}.idx"
            )
            index.write_text("".join(f"{sum(sizes[:n])} {size}\n" for n, size in enumerate(sizes)))
        return gzip.compress(b"".join(records)) if self.kind == "gzip" else b"".join(records)

    def _read_tar(self, _):
        with tarfile.open(self.path) as archive:
            files = [archive.extractfile(member).read() for member in archive]
        return list(zip(map(int, files[1::2]), files[::2], strict=True))

    def _write_tar(self):
        samples = [
            [(f"{k}.jpg", p), (f"{k}.cls", b"%d" % n)] for k, (n, p) in enumerate(self.items)
        ]
        return tar_of([member for sample in samples for member in sample])

    def _read_array(self, _):
        self._labels = self.path.with_name(self.path.name.replace("images", "labels"))
        return list(zip(np.load(self._labels).tolist(), np.load(self.path), strict=True))

    def _write_array(self):
        np.save(self._labels, np.array([label for label, _ in self.items], np.int64))
        np.save(self.path, np.stack([planes for _, planes in self.items]))
        return self.path.read_bytes()

    def _read_pickle(self, content):
        images, labels = pickle.loads(pickle.loads(content))
        self._before = [(int(n), p.tobytes()) for n, p in zip(labels, images, strict=True)]
        return list(self._before)

    def _write_pickle(self):
        content = self.path.read_bytes()
        images, labels = (
            [b"".join(part(item) for item in items) for items in (self._before, self.items)]
            for part in (lambda item: item[1], lambda item: struct.pack("<i", item[0]))
        )
        before, _, after = content.replace(*images).rpartition(labels[0])
        return before + labels[1] + after


_FAMILY = {
    **dict.fromkeys(("face", "insightface"), "rec"),
    **dict.fromkeys(("imagenet", "segmentation", "gzip"), "tf"),
    "webdataset": "tar",
    "array": "array",
    "pickle": "pickle",
}
