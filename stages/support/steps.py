"""What the stages of every pipeline do with a variant.

The scan writes the source's fingerprint, and for each later stage the parameters that it reads.
Those files are all that DVC knows of the source and of params.yaml, so each later stage first
proves that they are still true. Only the stage that writes the shards gives warnings.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardsmith.core.errors import DataError
from shardsmith.core.hashing import digest
from shardsmith.core.index import SampleIndex, Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import P, Params
from shardsmith.core.progress import without_warnings
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.build import Destination, build, prepare
from stages.support import artifacts, layout
from stages.support.variant import Variant

_FINGERPRINT = "fingerprint"


def scan(variant: Variant, stages: Mapping[str, type[Params]]) -> None:
    """Plans the whole build too, so that what must fail does so before DVC removes an output."""
    layout.require_no_links(variant.work, variant.out)
    with without_warnings(), Pool(BuildRuntime.parse({})) as pool:
        source, _ = prepare(variant.pipeline, variant.params, pool)
        files = {_FINGERPRINT: _fingerprint(source, pool)}
    for stage, params in stages.items():
        files[stage] = variant.params.part(params).recorded()
    for name, content in files.items():
        artifacts.write_json(variant.work / "scan" / f"{name}.json", content)


def params_of(variant: Variant, stage: str, params: type[P]) -> P:
    """The parameters that the scan gave this stage, and no others."""
    own: P = variant.params.part(params)
    _require_as_scanned(variant, stage, own.recorded(), f"{layout.PARAMS}, {variant}")
    return own


def save_index(variant: Variant, stage: str, params: type[Params]) -> None:
    params_of(variant, stage, params)
    with without_warnings(), Pool(BuildRuntime.parse({})) as pool:
        artifacts.write_table(variant.work / "index", _open(variant, pool))


def load_index(variant: Variant) -> SampleIndex:
    return artifacts.read_table(variant.work / "index", variant.params.source)


def write(variant: Variant, stage: str, chosen: Any = None) -> None:
    """Build the variant's output: from what an earlier stage has ``chosen``, if there is one."""
    params = params_of(variant, stage, variant.pipeline.params)
    pipeline = dataclasses.replace(variant.pipeline, open=lambda _, pool: _open(variant, pool))
    if chosen is not None:
        pipeline = dataclasses.replace(pipeline, choose=lambda *_: chosen)
    where = Destination(variant.out, variant.below(layout.SCRATCH), copies=2)
    print(build(pipeline, params, where, BuildRuntime.parse({})))


def _open(variant: Variant, pool: Pool) -> Source:
    source = variant.pipeline.open(variant.params, pool)
    _require_as_scanned(variant, _FINGERPRINT, _fingerprint(source, pool), source.path)
    return source


def _fingerprint(source: Source, pool: Pool) -> dict[str, Any]:
    """Of the files, and of what their names and the folders without files say."""
    files = source.store.fingerprint(np.arange(len(source)), pool)
    table = [digest(content) for content in artifacts.table_files(source).values()]
    index = digest(repr((table, list(source.rejected))).encode())
    return {**dataclasses.asdict(files), "index_xxh3_128": index}


def _require_as_scanned(variant: Variant, name: str, found: Any, what: object) -> None:
    if artifacts.read_file(variant.work / "scan" / f"{name}.json") != artifacts.json_text(found):
        raise DataError(f"{what}: has changed since it was scanned. Run `make shards` again.")
