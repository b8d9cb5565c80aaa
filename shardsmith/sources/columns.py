"""Attach the metadata columns that a partition names to a source."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from shardsmith.core.errors import UsageError, did_you_mean, inline
from shardsmith.core.source import Source
from shardsmith.sources.metadata import read_column

_LABEL = "label"


def with_columns(source: Source, metadata: Path | None, names: Sequence[str | None]) -> Source:
    """Each is from ``metadata``, else the source's own (a CSV has some), else the label itself."""
    columns = {name: _column(source, metadata, name) for name in names if name}
    return dataclasses.replace(source, columns=columns)


def _column(source: Source, metadata: Path | None, name: str) -> Sequence[str]:
    own = {title.casefold(): column for title, column in source.columns.items()}
    if name.casefold() in own and (metadata is None or name.casefold() == _LABEL):
        return own[name.casefold()]
    if name.casefold() == _LABEL:
        texts: dict[int, str] = {}  # one string for each class, not for each row
        return [texts.setdefault(label, str(label)) for label in source.labels_of("train").tolist()]
    if metadata is None:
        known = [_LABEL, *own]
        raise UsageError(
            f"{source.path}: has no column {name}, only {inline(known)}."
            f"{did_you_mean(name, known)} Set metadata to a CSV file that has it."
        )
    # Records within large files have no path, so their key is their index.
    key = source.store.name if source.kind == "folder" else str
    return list(read_column(metadata, [key(row) for row in source.splits["train"]], name))
