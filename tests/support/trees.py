"""Small sources of every kind. Each image is one flat grey, whose value says which it is."""

import gzip
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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


def hub_table(greys=LABELS, names=CLASSES, **columns):
    """A table as `datasets` makes it. ``columns`` replace or join its image and label."""
    columns = {
        "image": [{"bytes": flat(grey), "path": f"{grey}.png"} for grey in greys],
        "label": [LABELS[grey] for grey in greys],
        **columns,
    }
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    return pa.table({k: v for k, v in columns.items() if v is not None}, metadata=metadata)


def put_table(path, table, **settings):
    """As Parquet or as an Arrow stream, by the name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, **settings)
    else:
        with pa.ipc.new_stream(path, table.schema, **settings) as writer:
            writer.write_table(table, 5)
    return path


def parquet_files(root):
    """The first file's images are compressed, and the second's are not."""
    table, name = hub_table(), "data/train-0000{}-of-00002.parquet".format
    put_table(root / name(0), table[:10], compression="zstd", row_group_size=4)
    put_table(root / name(1), table[10:], compression="none", use_dictionary=False)
    return root


def saved_to_disk(root):
    name = put_table(root / "data-00000-of-00001.arrow", hub_table()).name
    put(root / "state.json", json.dumps({"_data_files": [{"filename": name}]}))
    put(root / "dataset_info.json", "{}")
    return root


def _arrays():
    """N x 8 x 8 x 3, and the labels."""
    images = np.array(list(LABELS), np.uint8).repeat(8 * 8 * 3).reshape(-1, 8, 8, 3)
    return images, np.array(list(LABELS.values()))


def npz_file(root):
    root.mkdir(parents=True)
    np.savez_compressed(
        root / "set.npz", **dict(zip(("x_train", "y_train"), _arrays(), strict=True))
    )
    return root / "set.npz"


def npy_pair(root):
    root.mkdir(parents=True)
    for name, values in zip(("train_images", "train_labels"), _arrays(), strict=True):
        np.save(root / name, values)
    return root


def mat_file(root):
    import scipy.io  # the frameworks' environments lack it

    root.mkdir(parents=True)
    images, labels = _arrays()
    scipy.io.savemat(root / "train.mat", {"X": np.moveaxis(images, 0, -1), "y": labels[:, None]})
    return root
