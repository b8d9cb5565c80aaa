"""Make a folder of shards a dataset: the files beside them, then the manifest, then a sync."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from shardsmith.build.engine.disk import sync_tree
from shardsmith.build.engine.job import Annex, Job
from shardsmith.build.engine.plan import Plan
from shardsmith.build.engine.shard import Output
from shardsmith.build.engine.target import files_below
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


def seal(
    folder: Path,
    pipeline: str,
    parameters: dict[str, Any],
    source: Source,
    fingerprint: Fingerprint,
    job: Job,
    outcome: Outcome,
) -> Manifest:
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
        pipeline,
        parameters,
        fingerprint,
        job.sink.format,
        job.sink.encoding(),
        files,
        list(_label_counts(annex.counted or written.kept)),
        [*source.rejected, *outcome.skipped],
    )
    names = [file.path for file in files]
    for leftover in set(files_below(folder)).difference(names):  # of an earlier attempt
        (folder / leftover).unlink()
    output.write(MANIFEST, manifest_text(manifest), "json")
    sync_tree(folder, [*names, MANIFEST])
    return manifest


def _format_of(name: str) -> str:
    return _FORMAT_OF_SUFFIX.get(PurePosixPath(name).suffix, "marker")


def _label_counts(plan: Plan) -> Iterator[LabelCounts]:
    if plan.labels is None:
        return
    owned: dict[tuple[str, int | None], list[slice]] = {}
    for number, part in enumerate(plan.parts):
        owned.setdefault((part.split, part.client), []).append(plan.span(number))
    for (split, client), spans in owned.items():
        held = np.concatenate([plan.labels[span] for span in spans])
        labels, counts = np.unique(held, return_counts=True)
        yield LabelCounts(split, client, labels.tolist(), counts.tolist())
