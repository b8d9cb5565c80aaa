"""Labels, settings and plain reference computations for the tests of partitions."""

import hashlib
from pathlib import Path

import numpy as np

from shardsmith.core.index import DIGEST, SampleIndex, consecutive
from shardsmith.pipelines.dividing import DivisionParams, divide
from shardsmith.policy.partitioners import PARTITIONERS

EVERY_SCHEME = [*PARTITIONERS, "dirichlet balanced"]


def sorted_labels(classes, each):
    return np.repeat(np.arange(classes), each)


def settings_for(case, labels, clients):
    """Arguments of `partition` with which a scheme uses every sample."""
    classes, places = len(set(labels.tolist())), np.arange(len(labels))
    own = {
        "dirichlet balanced": {"balance": True},
        "pathological": {"classes_per_client": min(classes, -(-classes // clients) + 1)},
        "extended-dirichlet": {"classes_per_client": min(classes, -(-classes // clients) + 1)},
        "distribution": {"matrix": np.full((clients, classes), 1 / clients)},
        "natural": {"by": [f"writer{place % (2 * clients)}" for place in places]},
        "continuous": {"by": places * 7 % 31, "strictness": 0.5},
    }
    return {"scheme": case.split()[0], "clients": clients, **own.get(case, {})}


def index_of(labels, images=None, columns=None, splits=None):
    """A sample index without files. Samples with one number in ``images`` are identical."""
    images = range(len(labels)) if images is None else images
    digests = b"".join(hashlib.md5(b"%d" % image).digest() for image in images)
    return SampleIndex(
        path=Path("source"),
        labels=np.asarray(labels),
        splits=consecutive(splits or {"train": len(labels)}),
        columns={name: list(map(str, cells)) for name, cells in (columns or {}).items()},
        digests=np.frombuffer(digests, DIGEST),
    )


def divided(labels, images=None, columns=None, splits=None, **values):
    return divide(DivisionParams.parse(values), index_of(labels, images, columns, splits))


def training_rows(result):
    """Those of all clients together, or of a partition without clients."""
    taken = joined([*result.client_test, result.val, result.test, result.unused])
    return sorted(set(range(result.samples)) - set(taken))


def count_table(labels, parts):
    """Clients by classes, dense."""
    return np.array([np.bincount(labels[part], minlength=labels.max() + 1) for part in parts])


def plain_skew(labels, parts):
    table = count_table(labels, parts)
    overall = table.sum(axis=0) / table.sum()
    distances = [np.abs(row / row.sum() - overall).sum() / 2 for row in table]
    return np.average(distances, weights=table.sum(axis=1))


def sizes_of(parts):
    return [len(part) for part in parts]


def joined(parts):
    return sorted(np.concatenate(parts).tolist())
