"""The small files that pass from stage to stage. None holds a path, so a source may move."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.index import DIGEST, ClassName, SampleIndex, consecutive
from shardsmith.formats import npy

LABELS = "labels.npy"
INDEX = "index.json"


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise DataError(
            f"{path}: is missing, since an earlier stage has not run. Run `make shards`."
        )
    return path.read_bytes()


def json_text(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"


def write_json(path: Path, value: Any) -> None:
    write_file(path, json_text(value))


def read_json(path: Path) -> Any:
    return json.loads(read_file(path))


def index_files(index: SampleIndex, with_names: bool = False) -> dict[str, bytes]:
    """A sample index, as the content of its files by name."""
    facts: dict[str, Any] = {
        "splits": {split: len(rows) for split, rows in index.splits.items()},
        "classes": [[label, *dataclasses.astuple(name)] for label, name in index.classes.items()],
        "columns": {title: list(column) for title, column in index.columns.items()},
        "digests": None if index.digests is None else index.digests.tobytes().hex(),
        "v1_rows": None if index.v1_rows is None else index.v1_rows.tolist(),
        "bad_rows": list(index.bad_rows),
        "names": list(map(index.name, range(len(index)))) if with_names else None,
    }
    if index.order_digest:
        facts["order_digest"] = index.order_digest
    if index.near_groups is not None:
        facts["near_groups"] = index.near_groups.tolist()
    labels = npy.header("<i8", (len(index),)) + index.labels.astype("<i8").tobytes()
    return {LABELS: labels, INDEX: json.dumps(facts).encode() + b"\n"}


def save_index(folder: Path, index: SampleIndex, with_names: bool = False) -> None:
    """Write labels.npy and index.json. The samples' names can outweigh all the rest."""
    for name, content in index_files(index, with_names).items():
        write_file(folder / name, content)


def load_index(folder: Path, source: Path) -> SampleIndex:
    """What `save_index` wrote. ``source`` is only for messages."""
    facts = read_json(folder / INDEX)
    digests = facts["digests"]
    return SampleIndex(
        path=source,
        labels=np.load(folder / LABELS),
        splits=consecutive(facts["splits"]),
        classes={label: ClassName(*name) for label, *name in facts["classes"]},
        columns=facts["columns"],
        digests=None if digests is None else np.frombuffer(bytes.fromhex(digests), DIGEST),
        near_groups=np.array(facts["near_groups"]) if "near_groups" in facts else None,
        names=facts["names"],
        order_digest=facts.get("order_digest", ""),
        bad_rows=facts["bad_rows"],
        v1_rows=None if facts["v1_rows"] is None else np.array(facts["v1_rows"], np.int64),
    )
