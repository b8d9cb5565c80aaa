"""Attach the metadata columns that a partition names to a source."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from shardsmith.core.arrays import distinct
from shardsmith.core.errors import UsageError, did_you_mean, inline
from shardsmith.core.index import Source
from shardsmith.core.text import folded
from shardsmith.tables.metadata import read_column

_LABEL = "label"


def with_columns(source: Source, metadata: Path | None, names: Sequence[str | None]) -> Source:
    """Each is the label, or else from ``metadata``; without that, a CSV source's own."""
    columns = {name: _column(source, metadata, name) for name in names if name}
    return dataclasses.replace(source, columns=columns)


def _column(source: Source, metadata: Path | None, name: str) -> Sequence[str]:
    own = {folded(title): title for title in source.columns}
    if folded(name) in own and (metadata is None or folded(name) == _LABEL):
        return source.columns[own[folded(name)]]
    if folded(name) == _LABEL:
        labels = source.labels
        texts = {label: str(label) for label in distinct(labels)}  # one for each class, not row
        return [texts[label] for label in labels]
    if metadata is None:
        known = list(dict.fromkeys([_LABEL, *source.columns]))
        raise UsageError(
            f"{source.path}: has no column {name}, only {inline(known)}."
            f"{did_you_mean(name, known)} Set metadata to a CSV file that has it."
        )
    # Records within large files have no path, so their key is their index.
    key = source.store.name if source.kind == "folder" else str
    keys = [key(row) for row in range(len(source))]
    return list(read_column(metadata, keys, name, required=len(source.splits["train"])))
