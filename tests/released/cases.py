"""Named builds, through public names only, so that any release can run them.

A case is named ``PIPELINE/NAME``. A `Path` in it is relative to the folder of the sources.
"""

import importlib
import json
from pathlib import Path
from typing import NamedTuple

from tests.support.files import put


class Built(NamedTuple):
    """The output of another case, or a file in it."""

    case: str
    file: str = ""


class Case(NamedTuple):
    source: object
    parameters: dict


def case(source, **parameters):
    return Case(Path(source) if isinstance(source, str) else source, parameters)


METADATA = Path("metadata.csv")

_FACE = {"identities": 9, "min_images": 4, "max_images": 6, "clients": 3}
FACE = {
    "pretrain": case("faces", **_FACE),
    "federated": case("faces", **_FACE, preset="federated", probe_images=2),
    "no-relabel": case("faces", **_FACE, no_relabel=True),
    "federated-no-relabel": case(
        "faces", **_FACE, preset="federated", probe_images=2, no_relabel=True
    ),
    "plain-source": case("faces-plain", **{**_FACE, "clients": 2}, pool="all", seed=3),
}

_CIFAR = {"clients": 3, "batch_size": 5, "val": 0.1}
CIFAR = {
    "dealt": case("cifar10", **_CIFAR),
    "no-augment": case("cifar10", **_CIFAR, no_augment=True, seed=4),
    "mxnet": case("cifar10", **_CIFAR, array_type="mxnet"),
    "hundred": case("cifar100", clients=2, val=0.2),
    "dirichlet": case("cifar10", **_CIFAR, partition="dirichlet", alpha=0.3, client_test=0.2),
    "from-partition": case(
        "cifar10",
        clients=3,
        from_partition=Built("cifar/dirichlet", "dataset_split_3/partition.json"),
    ),
}

_IMAGENET = {"train_shards": 3, "val_shards": 2}
IMAGENET = {
    "drawn": case("imagenet", **_IMAGENET, num_classes=4),
    "listed": case("imagenet", **_IMAGENET, classes=["n00000005", "n00000002"], label_base=0),
    "keep-features": case("imagenet", **_IMAGENET, num_classes=3, keep_features=True),
    "shuffle": case("imagenet", **_IMAGENET, num_classes=4, shuffle=True, seed=2),
}

IMAGEFOLDER = {
    "all": case("with-val", size=8),
    "phase": case("with-val", size=16, num_classes=2, phase=1, per_class=5, seed=3),
    "listed": case("folder", size=8, classes=Path("classes.txt")),
    "varied": case("varied", size=10),
    "fast-exif": case("varied", size=10, resize="fast", exif="apply"),
    "numeric": case("numbered", size=8, class_order="numeric"),
    "skip": case("dirty", size=8, on_error="skip"),
}

SEGMENTATION = {
    "plain": case("pairs", size=16, val=0.2, test=0.1, max_per_file=7, meta={"by": "é", "a": 1}),
    "resized": case("pairs/images", masks=Path("pairs/masks"), size=11, seed=5),
    "gzip": case("pairs", size=16, compression="gzip", max_per_file=10),
    # Records of 0.7 MiB, so that the compressor is fed a file in several batches of 4 MiB.
    "gzip-large": case("pairs", size=384, compression="gzip", max_per_file=14),
    "palette": case("pairs/images", masks=Path("coloured"), palette=Path("palette.csv"), size=16),
    "skip": case("dirty-pairs", size=16, val=0.2, max_per_file=5, on_error="skip"),
    "skip-gzip": case("dirty-pairs", size=16, max_per_file=5, on_error="skip", compression="gzip"),
    "celeba": case("celeba", size=16, official_split=True, val=0),
    "celeba-bisenet": case("celeba", size=16, mask_order="bisenet", resize="fast", val=0.2),
}

SOURCES = {
    "folder": "folder",
    "csv": "listed/list.csv",
    "recordio": "recordio",
    "tfrecord": "tfrecord",
    "gzip": "tfrecord-gzip",
    "webdataset": "webdataset",
    "cifar": "cifar10",
    "mnist": "mnist",
    "array": Built("split/folder-to-array"),
}
OUTPUTS = {
    "fedfr": {"format": "recordio", "layout": "fedfr"},
    "plain": {"format": "recordio", "layout": "plain"},
    "insightface": {"format": "recordio", "layout": "insightface"},
    "tfrecord": {"format": "tfrecord"},
    "webdataset": {"format": "webdataset"},
    "array": {"format": "array"},
    "folder": {"format": "folder"},
    "indices": {"format": "indices"},
}
SCHEMES = {
    "iid": {"clients": 4},
    "iid-linear": {"clients": 4, "sizes": "linear"},
    "iid-square": {"clients": 3, "sizes": "square"},
    "iid-exponential": {"clients": 3, "sizes": "exponential"},
    "iid-lognormal": {"clients": 4, "sizes": "lognormal:0.5"},
    "iid-counts": {"sizes": [20, 10, 5]},
    "iid-shares": {"sizes": [0.5, 0.3, 0.1]},
    "dirichlet": {"partition": "dirichlet", "clients": 4, "alpha": 0.3, "seed": 1},
    "dirichlet-balance": {"partition": "dirichlet", "clients": 4, "balance": True},
    "dirichlet-min-size": {"partition": "dirichlet", "clients": 8, "alpha": 0.05, "min_size": 5},
    "dirichlet-target": {"partition": "dirichlet", "clients": 4, "target_skew": 0.4},
    "inner-dirichlet": {"partition": "inner-dirichlet", "clients": 4, "sizes": "linear"},
    "inner-dirichlet-target": {"partition": "inner-dirichlet", "clients": 4, "target_skew": 0.4},
    "pathological": {"partition": "pathological", "clients": 4, "classes_per_client": 2},
    "shard": {"partition": "shard", "clients": 4, "shards_per_client": 3},
    "by-class": {"partition": "by-class", "clients": 4},
}
_COLUMN_SCHEMES = {
    "distribution-counts": {"partition": "distribution", "matrix": Path("counts.csv")},
    "distribution-shares": {"partition": "distribution", "matrix": Path("shares.csv")},
    "natural": {"partition": "natural", "by": "site", "metadata": METADATA},
    "natural-runs": {"partition": "natural", "by": "patient", "metadata": METADATA, "clients": 3},
    "continuous": {
        "partition": "continuous",
        "by": "age",
        "metadata": METADATA,
        "clients": 4,
        "strictness": 0.7,
    },
}
_CUTS = {
    "tfrecord-count": {"format": "tfrecord", "max_per_file": 7},
    "tfrecord-bytes": {"format": "tfrecord", "max_bytes": 5000},
    "tfrecord-both": {"format": "tfrecord", "max_per_file": 7, "max_bytes": 5000},
    "webdataset-count": {"format": "webdataset", "max_per_file": 7},
    "webdataset-bytes": {"format": "webdataset", "max_bytes": "31KB"},
}
_WRITTEN = [name for name in OUTPUTS if name != "indices"]
_HOLDOUTS = {"clients": 3, "val": 0.2, "test": 0.1, "client_test": 0.25}
_SKIP = {"clients": 2, "on_error": "skip"}

SPLIT = {
    **{
        f"{kind}-to-{name}": case(source, clients=2, **output)
        for kind, source in SOURCES.items()
        for name, output in OUTPUTS.items()
    },
    **{f"{kind}-by-default": case(source) for kind, source in SOURCES.items()},
    **{
        f"scheme-{name}": case("folder", format="indices", **scheme)
        for name, scheme in {**SCHEMES, **_COLUMN_SCHEMES}.items()
    },
    **{f"cut-{name}": case("folder", clients=2, **cut) for name, cut in _CUTS.items()},
    **{f"skip-cut-{name}": case("dirty", **_SKIP, **cut) for name, cut in _CUTS.items()},
    **{f"skip-{name}": case("dirty", **_SKIP, **OUTPUTS[name]) for name in _WRITTEN},
    **{f"size-{name}": case("varied", size=10, **OUTPUTS[name]) for name in _WRITTEN},
    **{
        f"shuffle-{name}": case("folder", clients=2, shuffle=True, seed=6, **OUTPUTS[name])
        for name in _WRITTEN
        if name not in ("insightface", "folder")
    },
    "skip-from-recordio": case("dirty-recordio", **_SKIP, **_CUTS["tfrecord-bytes"]),
    "skip-size-cut": case("dirty", **_SKIP, size=8, **_CUTS["tfrecord-bytes"]),
    "size-labelled": case("folder", size=8, clients=2, format="webdataset"),
    "size-fast-exif": case("varied", size=10, resize="fast", exif="apply", format="tfrecord"),
    "classes-drawn": case("with-val", num_classes=2, phase=1, class_seed=3, format="recordio"),
    "classes-listed": case("folder", classes=["fox", "bee"], per_class=4, format="folder"),
    "classes-file": case("folder", classes=Path("classes.txt"), clients=2, format="tfrecord"),
    "classes-synsets": case("imagenet", classes=["n00000004", "n00000001"], clients=2),
    "classes-numeric": case("numbered", class_order="numeric", format="folder"),
    "own-val": case("with-val", clients=2, test=0.1, format="webdataset"),
    "holdouts": case("folder", **_HOLDOUTS, partition="dirichlet", format="recordio"),
    "holdouts-seed": case("folder", val=0.2, holdout_seed=9, format="tfrecord"),
    "group-by": case(
        "folder", **_HOLDOUTS, group_by="patient", metadata=METADATA, format="tfrecord"
    ),
    "csv-column": case("listed/list.csv", partition="natural", by="site", format="indices"),
    "other-keys": case("other-keys", image_key="jpeg", label_key="kind", clients=2),
    "insightface-source": case("faces", partition="by-class", clients=3),
    "from-partition": case(
        "recordio", from_partition=Built("split/holdouts", "partition.json"), format="tfrecord"
    ),
    "from-sweep": case(
        "folder",
        from_partition=Built("sweep/grid", "dirichlet_alpha0.1_clients2_seed1/partition.json"),
        format="webdataset",
    ),
}

SWEEP = {
    "grid": case("folder", alpha=[0.1, 1], seed=[0, 1], clients=[2, 5]),
    "holdouts": case("recordio", partition="shard", clients=[3], val=0.2, client_test=0.2),
}


def features_of(number):
    """What `pack_tfrecords` is to make of an item. It drops a few."""
    if number % 11 == 10:
        return None
    return {
        "number": number,
        "text": f"item {number}",
        "raw": bytes(range(number)),
        "floats": [number / 4, -1.5],
        "ints": [-number, 2**40],
    }


def _features_or_fault(number):
    if number % 7 == 3:
        raise ValueError("unreadable")
    return features_of(number)


PACK = {
    "plain": case(range(40), parse=features_of, val=0.2, test=0.1, max_per_file=9, meta={"a": 1}),
    "gzip": case(range(40), parse=features_of, compression="gzip", max_per_file=20, seed=2),
    "skip": case(range(40), parse=_features_or_fault, max_per_file=9, on_error="skip"),
}

_LABELS = [n * n % 23 // 2 for n in range(600)]
PARTITION = {
    **{name: case(_LABELS, **scheme) for name, scheme in SCHEMES.items()},
    "many-clients": case(_LABELS, partition="dirichlet", clients=150, alpha=0.01, min_size=2),
    "distribution": case([0, 1, 2] * 20, partition="distribution", matrix=[[9, 0, 5], [3, 20, 5]]),
    "natural": case(_LABELS, partition="natural", by=[f"site{n % 7}" for n in range(600)]),
    "continuous": case(
        _LABELS, partition="continuous", by=[n % 41 for n in range(600)], clients=5, strictness=0.6
    ),
}

PIPELINES = {
    "face": FACE,
    "cifar": CIFAR,
    "imagenet": IMAGENET,
    "imagefolder": IMAGEFOLDER,
    "segmentation": SEGMENTATION,
    "split": SPLIT,
    "sweep": SWEEP,
    "pack": PACK,
    "partition": PARTITION,
}
CASES = {
    f"{pipeline}/{name}": each
    for pipeline, cases in PIPELINES.items()
    for name, each in cases.items()
}
# Of parameters that the release had. A newer one declares its own `released` value.
CHANGED_DEFAULTS = {
    "segmentation": {"exif": "ignore", "val": 0.05},
    "imagefolder": {"class_order": "text"},
    "split": {"shuffle": False, "exif": "ignore", "class_order": "text"},
    "sweep": {"class_order": "text"},
}


class Builds:
    """Builds each case once, below ``root``, with whichever shardsmith is imported."""

    def __init__(self, sources, root):
        self.sources, self.root = sources, root

    def resolve(self, value):
        if isinstance(value, Built):
            return self.output(value.case) / value.file
        return self.sources / value if isinstance(value, Path) else value

    def output(self, name):
        out = self.root / name
        if not out.exists():
            source, parameters = CASES[name]
            resolved = {key: self.resolve(value) for key, value in parameters.items()}
            _run(name.split("/")[0], self.resolve(source), out, resolved)
        return out


def _run(pipeline, source, out, parameters):
    if pipeline == "partition":
        partition = importlib.import_module("shardsmith.policy.partition").partition
        parts = partition(source, parameters.pop("partition", "iid"), **parameters)
        put(out / "parts.json", json.dumps([part.tolist() for part in parts]))
        return
    module = importlib.import_module(f"shardsmith.pipelines.{pipeline}")
    if pipeline == "pack":
        module.pack_tfrecords(source, out, workers=1, **parameters)
    else:
        given = _released_defaults(pipeline, module.PIPELINE.params) | parameters
        getattr(module, pipeline)(source, out, workers=1, quiet=True, **given)


def _released_defaults(pipeline, params):
    """The values under which the present code writes what the release did by default."""
    if not hasattr(params, "with_released"):  # the release itself
        return {}
    return params.with_released(CHANGED_DEFAULTS.get(pipeline, {}))
