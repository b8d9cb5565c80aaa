"""Every parser, with sound inputs to mutate. A target may return, or raise `DataError`.

Where a plain reader or a checksum can say what the right result is, the target asserts it.
"""

import contextlib
import gzip
import io
import json
import pickle
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardsmith.core.errors import DataError
from shardsmith.core.parallel import Pool
from shardsmith.formats import mnist, npy
from shardsmith.formats import worker_pickle as workers
from shardsmith.formats.cifar import batches as cifar
from shardsmith.formats.cifar import safe_pickle
from shardsmith.formats.cifar.source import scan_archive
from shardsmith.formats.index_file import IndexFile
from shardsmith.formats.params import ReadParams
from shardsmith.formats.recordio.format import open_recordio
from shardsmith.formats.registry import format_named
from shardsmith.formats.tfrecord import example
from shardsmith.formats.tfrecord.format import open_tfrecords
from shardsmith.formats.webdataset import WebDatasetFormat
from shardsmith.sidecars import manifest, partition, pin, provenance
from shardsmith.storage import text
from shardsmith.tables.class_list import read_class_file
from shardsmith.tables.matrix import read_matrix
from tests.support import plain_recordio as rec
from tests.support import plain_tfrecord as tf
from tests.support.manifests import CLASSES, MANIFEST
from tests.support.opened import labelled_payloads, opened
from tests.support.plain_cifar import batch_bytes
from tests.support.trees import hub_table

TARGETS = {}


def target(*seeds):
    def register(check):
        TARGETS[check.__name__] = (check, seeds)
        return check

    return register


def attempt(name, data, folder):
    with contextlib.suppress(DataError):
        TARGETS[name][0](data, folder)


def saved(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def tar_of(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
        end = archive.offset + 2 * tarfile.BLOCKSIZE
    return file.getvalue()[:end]


RECORDS = rec.insightface([3, 3, 1, 1, 2])
FRAMED = [rec.framed(rec.image_data(label, key, payload)) for key, label, payload in RECORDS]
REC = b"".join(FRAMED)
IDX = b"".join(b"%d\t%d\n" % (r[0], len(b"".join(FRAMED[:n]))) for n, r in enumerate(RECORDS))
EXAMPLES = [tf.example(tf.labelled(f"image {n}", n, text="a")) for n in range(3)]
SHARD = b"".join(map(tf.framed, EXAMPLES))
TAR = tar_of({"a.jpg": b"one", "a.cls": b"1", "é.png": b"two", "é.cls": b"20"})
BATCHES = [batch_bytes(np.ones((1, 3072), "u1"), [3], 10, form) for form in ("binary", "python")]
CIFAR_TAR = tar_of({"é/test_batch.bin": BATCHES[0], "batches.meta.txt": b"a\n" * 10})
LABELS = b"\0\0\x08\1\0\0\0\2\7\1"
PARTITION = {
    "format_version": 1,
    "scheme": "iid",
    "parameters": {},
    "samples": 4,
    "labels_digest": "a",
    "clients": [[0], [1]],
    "client_test": [],
    "val": [2],
    "test": [],
    "unused": [3],
    "moved": 0,
    "skew": 0.5,
}


def check_rec(folder, content):
    source = opened(open_recordio, folder)
    found = labelled_payloads(source, folder)
    for pair, offset in zip(found, source.store.offset.tolist(), strict=True):
        record, _ = rec.record_at(content, offset)
        assert pair == (record.labels[0], record.payload)


@target(REC)
def recordio_alone(data, folder):
    check_rec(saved(folder / "alone" / "train.rec", data).parent, data)


@target(REC)
def recordio_indexed(data, folder):
    saved(folder / "indexed" / "train.idx", IDX)
    check_rec(saved(folder / "indexed" / "train.rec", data).parent, data)


@target(IDX, IDX.decode().replace("\t", ";").encode("utf-16"))
def recordio_index(data, folder):
    saved(folder / "indexed" / "train.rec", REC)
    index = saved(folder / "indexed" / "train.idx", data)
    check_rec(index.parent, REC)
    assert len(IndexFile(index, "", "").columns()[0]) == len(RECORDS)


@target(SHARD, SHARD * 3, gzip.compress(SHARD, mtime=0), zlib.compress(SHARD))
def tfrecord_shard(data, folder):
    source = opened(open_tfrecords, saved(folder / "train-0-of-1", data))
    for label, payload in labelled_payloads(source, folder / "unpacked"):
        assert payload == b"\xff\xd8\xffimage %d" % label


@target(*EXAMPLES, tf.example({"a": [1, -1], "b": [0.5]}, packed=False))
def tf_example(data, _):
    features = example.decode_example(data)
    again = example.decode_example(example.encode_example(features))
    assert repr(again) == repr(features)  # NaN equals nothing


@target(TAR, gzip.compress(TAR, mtime=0))
def webdataset_shard(data, folder):
    source = WebDatasetFormat().open(saved(folder / "train.tar", data), ReadParams(), Pool())
    found = labelled_payloads(source, folder / "unpacked")
    assert [len(payload) for _, payload in found] == source.store.sizes.tolist()


@target(LABELS, gzip.compress(LABELS, mtime=0))
def mnist_labels(data, folder):
    saved(folder / "mnist" / "train-images-idx3-ubyte", b"\0\0\x08\3" + b"\0\0\0\2" * 3 + bytes(8))
    path = saved(folder / "mnist" / "train-labels-idx1-ubyte", data)
    labels = opened(mnist.open_mnist, path.parent).labels.tolist()
    assert bytes(labels) == (gzip.decompress(data) if data[0] else data)[8:]


@target(b"\0\0\x08\3" + b"\0\0\0\2" * 3 + b"abcdefgh")
def mnist_images(data, folder):
    saved(folder / "mnist" / "train-labels-idx1-ubyte", LABELS)
    path = saved(folder / "mnist" / "train-images-idx3-ubyte", data)
    found = labelled_payloads(opened(mnist.open_mnist, path.parent), folder / "unpacked")
    assert (
        b"".join(pixels for _, pixels in found) == (gzip.decompress(data) if data[0] else data)[16:]
    )


@target(BATCHES[0])
def cifar_binary(data, _):
    assert np.column_stack(cifar.binary_batch(data, 10)[::-1]).ravel().tolist() == list(data)


@target(BATCHES[1])
def cifar_python(data, _):
    images, labels = cifar.python_batch(safe_pickle.loads(data), 10)
    assert images.shape == (len(labels), 3072)
    assert set(labels.tolist()) <= set(range(10))


@target(CIFAR_TAR, gzip.compress(CIFAR_TAR, mtime=0))
def cifar_archive(data, folder):
    scan_archive(saved(folder / "cifar.tar", data))


@target(*(pickle.dumps({"a": np.arange(2), "b": [np.int8(1)]}, n) for n in (0, 2, 4, 5)))
def any_pickle(data, _):
    safe_pickle.loads(data)


@target(*(workers.head(0, k) + workers.tail(np.zeros(0, int), k) for k in ("numpy", "mxnet")))
def worker_pickle(data, _):
    if parsed := workers.parse_head(data):
        assert data.startswith(workers.head(*parsed))
    if isinstance(inner := safe_pickle.loads(data), bytes):
        safe_pickle.loads(inner)


@target(npy.header("|u1", (2, 3, 10, 10)), npy.header("<i8", (7,)))
def npy_header(data, _):
    header = npy.parse_header(data)
    shape, _, dtype = np.lib.format.read_array_header_1_0(io.BytesIO(data[8:]))
    assert (header.shape, header.dtype) == (shape, dtype.str)


@target(json.dumps(MANIFEST).encode())
def manifest_json(data, _):
    written = b"".join(manifest.manifest_text(manifest.parse_manifest(data)))
    assert b"".join(manifest.manifest_text(manifest.parse_manifest(written))) == written


@target(json.dumps(CLASSES).encode())
def classes_json(data, _):
    labels = [each.label for each in manifest.parse_classes(data)]
    assert labels == [each["label"] for each in json.loads(data)]


@target(b'{"format_version": 1, "records": 2, "files": ["a", "b"]}\n\1' + bytes(23))
def provenance_bin(data, _):
    origins = provenance.parse_provenance(data)
    assert all(isinstance(origins.names[file], str) for file in origins.file.tolist())


PIN = {
    "pin_version": 1,
    "pipeline": "split",
    "parameters": {"clients": 1},
    "classes": [{"label": 0, "source": "cat"}],
    "shards": [{"records": 1, "recipe": "", "files": []}],
    "samples": [["cat/a.jpg", "00ff", 0, "train", 0, 7]],
}


@target(json.dumps(PIN).encode())
def pin_json(data, _):
    written = b"".join(pin.pin_text(pin.parse_pin(data)))
    assert b"".join(pin.pin_text(pin.parse_pin(written))) == written


PARTITION_TEXT = json.dumps(PARTITION).encode()


@target(PARTITION_TEXT, partition.encode(partition.decode(PARTITION_TEXT, "")))
def partition_json(data, _):
    found = partition.decode(data, "partition.json")
    lists = [*found.clients, *found.client_test, found.val, found.test, found.unused]
    stated = json.loads(data)
    assert [each.tolist() for each in found.clients] == list(map(sorted, stated["clients"]))
    assert found.val.tolist() == sorted(stated["val"])
    if found.clients:
        assert sorted(np.concatenate(lists).tolist()) == list(range(found.samples))


@target(b'A title\n\npath,label\n"a, b",1\n', "path;label\r\na;1\r\n".encode("utf-16"))
def text_table(data, folder):
    table = text.read_table(saved(folder / "table.csv", data), ["path"])
    assert all(len(row.cells) == len(table.header.cells) for row in table)


@target(b"client,0,1\n0,5,0\n1,2,3\n", b"0.5;0.5\n0.5;0.5\n")
def matrix_csv(data, folder):
    read_matrix(saved(folder / "matrix.csv", data))


@target(b"My classes\n\nwnid\nn01440764 tench\n3.0\n")
def class_list(data, folder):
    assert all(read_class_file(saved(folder / "classes.txt", data)))


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def read_all(kind, path):
    with Pool() as pool:
        source = format_named(kind).open(path, ReadParams(), pool)
        assert len(source.store.seekable(path.with_name("unpacked"), pool).read()) == len(source)
    assert all(len(cells) == len(source) for cells in source.columns.values())


def arrow_stream(file):
    with pa.ipc.new_stream(file, HUB.schema) as writer:
        writer.write_table(HUB, 2)


HUB = hub_table(range(3), writer=["a", "b", "é"])
ARRAYS = {"x": np.ones((2, 2, 2), "u1"), "y": np.arange(2)}


@target(
    written(lambda file: pq.write_table(HUB, file, compression="none")),
    written(lambda file: pq.write_table(HUB, file, compression="zstd", store_schema=False)),
)
def parquet_file(data, folder):
    read_all("parquet", saved(folder / "hub" / "train.parquet", data))


@target(written(arrow_stream))
def arrow_file(data, folder):
    read_all("huggingface", saved(folder / "hub" / "train.arrow", data))


@target(*(written(lambda f, s=save: s(f, **ARRAYS)) for save in (np.savez, np.savez_compressed)))
def npz_file(data, folder):
    read_all("npz", saved(folder / "arrays" / "set.npz", data))
