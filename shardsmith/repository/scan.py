"""What a variant's scan records, and how a later stage proves that it is still true.

The scan writes the source's fingerprint, the parameters that decide the selection, and all the
parameters. Each later stage depends on just those that it reads, so DVC reruns no more.
"""

import dataclasses
from typing import Any, get_type_hints

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.repository import artifacts, layout
from shardsmith.repository.variants import Variant

FINGERPRINT = "fingerprint.json"
SELECTION = "selection.json"
PARAMETERS = "parameters.json"


def fingerprint_of(source: Source, pool: Pool) -> dict[str, Any]:
    """A digest of the source's files, and one of the labels, splits and columns that they give."""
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
    _require_same(variant, FINGERPRINT, fingerprint_of(source, pool), source.path)


def require_scanned_params(variant: Variant) -> None:
    _require_same(variant, PARAMETERS, variant.params.recorded(), f"{layout.PARAMS}, {variant}")


def _require_same(variant: Variant, name: str, found: Any, what: object) -> None:
    if artifacts.read_file(variant.work / name) != artifacts.json_text(found):
        (variant.work / name).unlink()  # so that DVC scans again, even if it saw no change
        raise DataError(f"{what}: has changed since it was scanned. Run `make shards` again.")
