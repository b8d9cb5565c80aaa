"""Make a folder of shards a dataset: the files beside them, then the manifest, then a sync."""

import os
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from shardsmith.build.engine.disk import sync_tree
from shardsmith.build.engine.job import Annex, Job
from shardsmith.build.engine.plan import Plan
from shardsmith.build.engine.shard import Output
from shardsmith.build.engine.write import Outcome
from shardsmith.core.source import Fingerprint, Source
from shardsmith.formats.manifest import (
    CLASSES,
    MANIFEST,
    PROVENANCE,
    LabelCounts,
    Manifest,
    classes_text,
    manifest_text,
)
from shardsmith.formats.provenance import provenance_bytes

_FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".txt": "text"}


@dataclass(frozen=True)
class Recipe:
    """What a dataset is made from."""

    pipeline: str
    parameters: dict[str, Any]
    source: Fingerprint


def seal(folder: Path, recipe: Recipe, source: Source, job: Job, outcome: Outcome) -> Manifest:
    written, output = outcome.written, Output(folder)
    annex = job.annex if isinstance(job.annex, Annex) else job.annex(written)
    origins = provenance_bytes(source.store.origins(), written.kept.rows)
    files = [
        *written.files,
        *(output.write(name, text, _format_of(name)) for name, text in annex.files.items()),
        output.write(CLASSES, classes_text(annex.classes), "json"),
        output.write(PROVENANCE, origins, "provenance"),
    ]
    manifest = Manifest(
        recipe.pipeline,
        recipe.parameters,
        recipe.source,
        job.sink.format,
        job.sink.encoding(),
        files,
        list(_label_counts(annex.counted or written.kept)),
        [*source.rejected, *outcome.skipped],
    )
    names = [file.path for file in files]
    _prune(folder, set(names))
    output.write(MANIFEST, manifest_text(manifest), "json")
    sync_tree(folder, [*names, MANIFEST])
    return manifest


def _prune(folder: Path, names: Set[str]) -> None:
    """Delete whatever else an earlier attempt, or an onlooker's file manager, left there."""
    for parent, _, files in os.walk(folder, topdown=False):
        prefix = f"{parent}/"[len(f"{folder}/") :]
        leftovers = [name for name in files if prefix + name not in names]
        for name in leftovers:
            Path(parent, name).unlink()
        if len(leftovers) == len(files) and not any(Path(parent).iterdir()):
            Path(parent).rmdir()


def _format_of(name: str) -> str:
    return _FORMAT_OF_SUFFIX.get(PurePosixPath(name).suffix, "marker")


def _label_counts(plan: Plan) -> Iterator[LabelCounts]:
    if plan.labels is None:
        return
    owned: dict[tuple[str, int | None], list[slice]] = {}
    for number, part in enumerate(plan.parts):
        owned.setdefault((part.split, part.client), []).append(plan.span(number))
    shared: dict[int, int] = {}  # one object for each label, however many clients hold it
    for (split, client), spans in owned.items():
        held = np.concatenate([plan.labels[span] for span in spans])
        labels, counts = np.unique(held, return_counts=True)
        present = [shared.setdefault(label, label) for label in labels.tolist()]
        yield LabelCounts(split, client, present, counts.tolist())
