"""What a dataset folder holds, read without the library."""

import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.files import json_of
from tests.support.image_bytes import by_pillow
from tests.support.plain_recordio import read_rec
from tests.support.plain_tfrecord import read_examples

FORMATS = ("recordio", "tfrecord", "webdataset", "array", "folder", "parquet", "huggingface")


def skipped(out):
    return {each["item"]: each["reason"] for each in json_of(out / "manifest.json")["skipped"]}


def table_of(folder, split="train"):
    """One split of Parquet or Arrow output, or None."""
    name = "validation" if split == "val" else split
    tables = [pq.read_table(path) for path in sorted(folder.glob(f"{name}-*.parquet"))]
    for path in sorted(folder.glob(f"{name}/data-*.arrow")):
        tables.append(pa.ipc.open_stream(path.read_bytes()).read_all())
    return pa.concat_tables(tables) if tables else None


def pfllib_data(path):
    """As PFLlib loads it."""
    with np.load(path, allow_pickle=True) as archive:
        return archive["data"].tolist()


def payloads(folder, split="train"):
    """The encoded image and label of each record of one split."""
    if (table := table_of(folder, split)) is not None:
        return [(row["image"]["bytes"], row["label"]) for row in table.to_pylist()]
    found = []
    for path in folder.glob(f"{split}.rec"):
        found += [(r.payload, int(r.labels[0])) for r in read_rec(path).values() if r.payload]
    for example in read_examples(*sorted(folder.glob(f"{split}-*.tfrecord"))):
        found.append((*example["image/encoded"], *example["image/class/label"]))
    for path in sorted(folder.glob(f"{split}-*.tar")):
        with tarfile.open(path) as archive:
            members = [archive.extractfile(member).read() for member in archive]
        found += zip(members[::2], map(int, members[1::2]), strict=True)
    for label, own in enumerate(sorted(p for p in folder.glob(f"{split}/*") if p.is_dir())):
        found += [(path.read_bytes(), label) for path in sorted(own.glob("[!.]*"))]
    return found


def images(folder, split="train"):
    """The height x width x 3 pixels and label of each record of one split."""
    if (path := folder / f"{split}_images.npy").exists():
        labels = np.load(folder / f"{split}_labels.npy").tolist()
        return list(zip(np.load(path).transpose(0, 2, 3, 1), labels, strict=True))
    return [(np.asarray(by_pillow(data)), label) for data, label in payloads(folder, split)]


def greys(folder, split="train"):
    return [(int(pixels[0, 0, 0]), label) for pixels, label in images(folder, split)]


def all_greys(out):
    """Of every split of every client, sorted."""
    if (out / "config.json").exists():
        held = map(pfllib_data, out.rglob("*.npz"))
        pairs = (zip(each["x"][:, 0, 0, 0].tolist(), each["y"], strict=True) for each in held)
        return sorted((round((x + 1) * 127.5), y) for own in pairs for x, y in own)
    folders = [out, *out.glob("client_*")]
    return sorted(
        e for at in folders for split in ("train", "val", "test") for e in greys(at, split)
    )


def segments(out, split="train", is_gzip=False):
    """The image, mask and portrait mask of each record of one split."""
    meta = json_of(out / "meta.json")
    paths = [out / name for name in meta[f"{split}_batch_list"]]
    return [
        tuple(
            np.frombuffer(*each[key], np.uint8).reshape(meta["size"], meta["size"], -1).squeeze()
            for key in ("image", "mask", "portrait_mask")
        )
        for each in read_examples(*paths, is_gzip=is_gzip)
    ]
