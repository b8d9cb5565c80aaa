"""Make a folder of shards a dataset: the sidecar files, then the manifest, then a sync."""

import dataclasses
import itertools
import operator
import os
from collections.abc import Container, Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from shardsmith.core.index import Source
from shardsmith.core.plan import Plan
from shardsmith.engine.disk import sync_tree
from shardsmith.engine.job import Job, Sidecars, Written
from shardsmith.formats.writer import OutputFile, Piece, WrittenShards
from shardsmith.sidecars.client import client_files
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

_FORMAT_OF_SUFFIX = {"": "marker", ".bin": "provenance", ".csv": "csv", ".json": "json"}


def finalize(folder: Path, draft: Manifest, job: Job, source: Source, written: Written) -> Manifest:
    """Complete the dataset in ``folder``, and return its manifest.

    ``draft`` is that manifest so far: it lists only the shards, and counts no labels.
    """
    sidecars = job.sidecars if isinstance(job.sidecars, Sidecars) else job.sidecars(written)
    draft = dataclasses.replace(draft, label_counts=_label_counts(sidecars.counted or written.kept))
    contents = itertools.chain(
        job.output.sidecars(WrittenShards(draft, sidecars.classes, written.kept)),
        sidecars.files.items(),
        [
            (CLASSES, classes_text(sidecars.classes)),
            (PROVENANCE, provenance_bytes(source.store.origins(), written.kept.rows)),
        ],
    )
    manifest = _with_files(folder, draft, contents)
    if job.output.standalone:
        manifest = _with_files(folder, manifest, client_files(manifest, sidecars.classes))
    names = [file.path for file in manifest.files]
    _prune(folder, set(names))
    OutputFile(folder, MANIFEST).write(manifest_text(manifest))
    sync_tree(folder, [*names, MANIFEST])
    return manifest


def _with_files(
    folder: Path, manifest: Manifest, contents: Iterable[tuple[str, Iterable[Piece]]]
) -> Manifest:
    """Write these files, and return the manifest with their entries."""
    files = list(manifest.files)
    for name, content in contents:
        file_format = _FORMAT_OF_SUFFIX.get(PurePosixPath(name).suffix, "text")
        files.append(OutputFile(folder, name).write(content).entry(file_format))
    return dataclasses.replace(manifest, files=files)


def _prune(folder: Path | str, names: Container[str], prefix: str = "") -> bool:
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


def _label_counts(plan: Plan) -> list[LabelCounts]:
    """Count the labels of each split of each client, whose parts follow one another."""
    counted, first = [], 0
    if plan.labels is not None:
        for owner, own in itertools.groupby(plan.parts, operator.attrgetter("split", "client")):
            stop = first + sum(1 for _ in own)
            held = plan.labels[plan.bounds[first] : plan.bounds[stop]]
            labels, counts = (each.tolist() for each in np.unique(held, return_counts=True))
            counted.append(LabelCounts(*owner, labels, counts))
            first = stop
    return counted
