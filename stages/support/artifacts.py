"""The small files that pass from stage to stage. None holds a path, so a source may move."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.index import ClassName, SampleIndex, consecutive
from shardsmith.formats.array import npy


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


def table_files(table: SampleIndex) -> dict[str, bytes]:
    """A label index, as the content of its files by name."""
    facts = {
        "splits": {split: len(rows) for split, rows in table.splits.items()},
        "classes": [[label, *dataclasses.astuple(name)] for label, name in table.classes.items()],
        "columns": {title: list(column) for title, column in table.columns.items()},
    }
    labels = npy.header("<i8", (len(table),)) + table.labels.astype("<i8").tobytes()
    return {"labels.npy": labels, "table.json": json.dumps(facts).encode() + b"\n"}


def write_table(folder: Path, table: SampleIndex) -> None:
    for name, content in table_files(table).items():
        write_file(folder / name, content)


def read_table(folder: Path, source: Path) -> SampleIndex:
    """``source`` is only for messages."""
    facts = read_json(folder / "table.json")
    return SampleIndex(
        path=source,
        labels=np.load(folder / "labels.npy"),
        splits=consecutive(facts["splits"]),
        classes={label: ClassName(*name) for label, *name in facts["classes"]},
        columns=facts["columns"],
    )
