"""Make a folder of shards a dataset: the files beside them, then the manifest, then a sync."""

import itertools
import operator
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from shardsmith.core.index import Fingerprint, Source
from shardsmith.core.sequences import Compressed, NameSet
from shardsmith.engine.disk import sync_tree
from shardsmith.engine.job import Annex, Job
from shardsmith.engine.plan import Plan
from shardsmith.engine.shard import Output
from shardsmith.engine.write import Outcome
from shardsmith.sidecars.manifest import (
    CLASSES,
    MANIFEST,
    PROVENANCE,
    LabelCounts,
    Manifest,
    classes_text,
    manifest_text,
)
from shardsmith.sidecars.provenance import provenance_bytes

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
    files = written.files.copy()
    files.extend(output.write(name, (), "marker") for name in annex.markers)
    files.extend(output.write(name, text, _format_of(name)) for name, text in annex.files.items())
    files.append(output.write(CLASSES, classes_text(annex.classes), "json"))
    files.append(output.write(PROVENANCE, origins, "provenance"))
    manifest = Manifest(
        recipe.pipeline,
        recipe.parameters,
        recipe.source,
        job.sink.format,
        job.sink.encoding(),
        files,
        _label_counts(annex.counted or written.kept),
        [*source.rejected, *outcome.skipped],
    )
    _prune(folder, NameSet(file.path for file in files))
    output.write(MANIFEST, manifest_text(manifest), "json")
    sync_tree(folder, itertools.chain([MANIFEST], (file.path for file in files)), len(files) + 1)
    return manifest


def _prune(folder: Path | str, names: NameSet, prefix: str = "") -> bool:
    """Delete whatever else an earlier attempt, or an onlooker's file manager, left there.

    Returns whether anything stays.
    """
    leftovers, holds_any = [], False
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_folder := entry.is_dir(follow_symlinks=False):
                stays = _prune(entry.path, names, f"{prefix}{entry.name}/")
            else:
                stays = prefix + entry.name in names
            holds_any |= stays
            leftovers += [] if stays else [(os.rmdir if is_folder else os.unlink, entry.path)]
    for remove, path in leftovers:
        remove(path)
    return holds_any


def _format_of(name: str) -> str:
    return _FORMAT_OF_SUFFIX[PurePosixPath(name).suffix]


def _label_counts(plan: Plan) -> Compressed[LabelCounts]:
    """The parts of one split of one client follow one another."""
    counted, parts, first = Compressed(LabelCounts), plan.parts, 0
    if plan.labels is not None:
        for owner, own in itertools.groupby(parts, operator.attrgetter("split", "client")):
            stop = first + sum(1 for _ in own)
            held = plan.labels[plan.bounds[first] : plan.bounds[stop]]
            labels, counts = (each.tolist() for each in np.unique(held, return_counts=True))
            counted.append(LabelCounts(*owner, labels, counts), 1 + len(labels))
            first = stop
    return counted
