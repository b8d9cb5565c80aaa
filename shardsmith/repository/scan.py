"""What a variant's scan records, and how a later stage proves that it is still true.

The scan writes the source's fingerprint, the parameters that decide the selection, and all the
parameters. Each later stage depends on just those that it reads, so DVC reruns no more.
"""

import dataclasses
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest, file_digest
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.repository import artifacts, layout
from shardsmith.repository.side_files import OpenedSource
from shardsmith.repository.variants import Variant

FINGERPRINT = "fingerprint.json"
SELECTION = "selection.json"
PARAMETERS = "parameters.json"


def fingerprint_of(opened: OpenedSource, pool: Pool) -> dict[str, Any]:
    """Digests of a source's content, which hold no path and no time."""
    side_files = sorted(map(file_digest, opened.side_files))
    return {"samples": _of_samples(opened.source, pool), "side_files": side_files}


def _of_samples(source: Source, pool: Pool) -> dict[str, Any]:
    """Digests of the store's files, and of the labels, splits and columns that they give."""
    files = source.store.fingerprint(np.arange(len(source)), pool)
    contents = [digest(content) for content in artifacts.index_files(source).values()]
    index = digest(repr((contents, list(source.rejected))).encode())
    return {**dataclasses.asdict(files), "index_xxh3_128": index}


def selection_of(variant: Variant) -> dict[str, Any]:
    """The parameters that the pipeline's ``choose`` takes, going by its annotation."""
    takes = get_type_hints(variant.pipeline.choose).get("params", variant.pipeline.params)
    recorded: dict[str, Any] = variant.params.part(takes).recorded()
    return recorded


def require_scanned_source(variant: Variant, source: Source, pool: Pool) -> None:
    path = variant.work / FINGERPRINT
    if artifacts.read_json(path).get("samples") != _of_samples(source, pool):
        raise _scan_again(path, source.path)


def require_scanned_params(variant: Variant) -> None:
    path = variant.work / PARAMETERS
    if artifacts.read_file(path) != artifacts.json_text(variant.params.recorded()):
        raise _scan_again(path, f"{layout.PARAMS}, {variant}")


def _scan_again(stale: Path, what: object) -> DataError:
    """Remove a stale out, so that DVC scans again even if it saw no change."""
    stale.unlink()
    return DataError(f"{what}: has changed since it was scanned. Run `make shards` again.")
