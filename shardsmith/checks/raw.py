"""A source that others wrote, as the checks see it: opened by the very code that a build uses.

So no check can disagree with a build about the splits, samples, labels or classes. The rows are
then presented as shards: a run of one file's records, or a split's loose images.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shardsmith.checks import masks
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.recount import Recount, listing_log, recount
from shardsmith.checks.scanning import Reading, ShardResult, look_at_source, measure_files
from shardsmith.core.arrays import boundaries, distinct
from shardsmith.core.errors import DataError, UsageError
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import counted, log
from shardsmith.formats.base import Format, ShardSet, ShardSource
from shardsmith.formats.dataset import scan_options
from shardsmith.formats.detect import open_detected, require_training
from shardsmith.formats.discover import find_datasets, is_ours
from shardsmith.formats.folder.layout import HoldsMasksError
from shardsmith.formats.pairs.source import PairSource
from shardsmith.formats.recordio.format import NOT_CLASSIFICATION, SEVERAL_SETS
from shardsmith.formats.registry import format_named
from shardsmith.formats.scan import Fault, ScanOptions, Shard, ShardFile
from shardsmith.formats.shards import scan_shard
from shardsmith.policy.classes import training_classes
from shardsmith.sidecars.manifest import ClassEntry
from shardsmith.storage.loose import LooseFiles
from shardsmith.storage.walk import require_exists


def read_dataset(dataset: ShardSet, reading: Reading, params: ReadingParams, pool: Pool) -> Recount:
    """Read any dataset through: a source as a build reads it, and others shard by shard."""
    dataset = opened(dataset, params, pool)
    if dataset.source is not None:
        return _recount_source(dataset, dataset.source, reading, params, pool)
    return recount(dataset, reading, pool)


def read_labels(
    dataset: ShardSet, params: ReadingParams, pool: Pool, may_skip: bool = False
) -> Recount:
    """Count a dataset without looking at an image. Raises for any error in it.

    With ``may_skip``, a source's bad items are only warned of.
    """
    options = dataclasses.replace(scan_options(dataset, params), validates=True)
    reading = Reading(root=dataset.root, format=dataset.format, options=options)
    found = read_dataset(dataset, reading, params, pool)
    require_not_refused(found)
    path, source = found.dataset.path, found.dataset.source
    if errors := [each for each in found.log.findings() if each.severity == "error"]:
        if source is None or not may_skip:
            rest = "" if source is None else ", and `inspect --on-error skip` counts the rest"
            raise DataError(f"{path}: {errors[0]} `shardsmith validate` lists every fault{rest}.")
        count = counted(len(source.rejected), "bad item")
        log.warning("%s: has %s, not counted here. %s", path, count, errors[0])
    return found


def datasets_at(path: Path, params: ReadingParams) -> list[ShardSet]:
    """The datasets at or below ``path``. Flags that say where masks are make it one of pairs."""
    require_exists(path)
    if not (params.masks or params.mask_suffix):
        return find_datasets(path, params)
    with contextlib.suppress(DataError):
        if any(map(is_ours, found := find_datasets(path, params))):  # they describe its source
            return found
    return [ShardSet(path, format_named("pairs"), is_source=True)]


def opened(dataset: ShardSet, params: ReadingParams, pool: Pool) -> ShardSet:
    """The dataset with its ``source``, or with a build's refusal. One of ours stays as it is."""
    if not dataset.is_source:
        return dataset
    kind, path = dataset.format, dataset.path
    try:
        source = _open(kind, path, params, pool)
        if dataset.shards:  # which may be sound, but hold something else than labelled images
            require_training(source)
    except DataError as error:
        if dataset.shards:  # a build stops at one fault, and their scan will list all
            return dataclasses.replace(dataset, refusal=str(error))
        faults = [_fault_of(str(error), dataset)]
        return ShardSet(path, kind, faults=faults, is_refused=True, refusal=str(error))
    if isinstance(source, PairSource):
        kind = format_named("pairs")
    elif kind.name == "folder" and isinstance(source.store, LooseFiles):
        path /= source.store.listing.root.relative_to(path.absolute())  # past its wrappers
    faults = [*_bad_items(source), *(each for each in dataset.faults if each.effect == "warning")]
    return ShardSet(
        path, kind, list(_runs(source)), faults=faults, classes=_classes(source), source=source
    )


def require_not_refused(found: Recount) -> None:
    """Raise what a build would, if it refuses this source and that is an error."""
    check_refusal(found)
    errors = [each for each in found.log.findings() if each.severity == "error"]
    if errors and found.dataset.refusal:
        raise DataError(found.dataset.refusal)
    if found.dataset.is_refused:  # by the search
        raise DataError(f"{found.dataset.path / errors[0].file}: {errors[0].message}")


def _fault_of(refusal: str, dataset: ShardSet) -> Fault:
    """A build's message as a fault of the file that it names."""
    folder = dataset.path if dataset.path.is_dir() else dataset.path.parent
    spellings = "|".join(re.escape(str(each)) for each in (folder.absolute(), folder))
    named = re.match(rf"(?:{spellings})/([^:,]+)", refusal)
    path, file = (Path(named[0]), named[1]) if named else (folder, ".")
    check = "labels" if dataset.format.name == "folder" else "files"
    return Fault.of(DataError(refusal), path, "error", check, file)


def _open(kind: Format, path: Path, params: ReadingParams, pool: Pool) -> Source:
    if kind.content == "classification" and not params.palette:
        with contextlib.suppress(HoldsMasksError):
            return open_detected(kind, path, params, pool)
    try:
        return masks.open_pairs(path, params, pool)
    except UsageError as error:  # such as for masks that cannot be found: a fault of this path
        raise DataError(str(error)) from None


def _bad_items(source: Source) -> list[Fault]:
    if isinstance(source, ShardSource):
        return list(source.faults)
    return [Fault(each.reason, check="files", file=each.item) for each in source.rejected]


def _classes(source: Source) -> list[ClassEntry]:
    """Those that a build would list. None where they are mere numbers, of which may be millions."""
    if not source.classes:
        return []
    labels = sorted({*training_classes(source), *distinct(source.labels).tolist()})
    names = map(source.class_name, labels)
    return [ClassEntry(n, each.source, each.name) for n, each in zip(labels, names, strict=True)]


def _images(source: Source) -> LooseFiles | None:
    """The source's images, if each is a file."""
    store = source.store.images if isinstance(source, PairSource) else source.store
    return store if isinstance(store, LooseFiles) else None


def _runs(source: Source) -> Iterator[Shard]:
    """Shards that hold the source's rows, in their order."""
    origins, is_loose = source.store.origins(), _images(source) is not None
    read = {each.name: each for each in source.shards} if isinstance(source, ShardSource) else {}
    for split, rows in source.splits.items():
        if rows and is_loose:
            names = origins.names[rows.start : rows.stop]
            yield Shard(names[0], split, records=len(rows), members=names)
        elif rows:
            files = origins.file[rows.start : rows.stop]
            cuts = (np.flatnonzero(files[1:] != files[:-1]) + 1).tolist()
            for start, stop in itertools.pairwise([0, *cuts, len(rows)]):
                name = origins.names[files[start]]
                shard = read.get(name, Shard(name))
                yield dataclasses.replace(shard, split=split, records=stop - start)


def _recount_source(
    dataset: ShardSet, source: Source, reading: Reading, params: ReadingParams, pool: Pool
) -> Recount:
    images, is_pairs = _images(source), isinstance(source, PairSource)
    # A pair is decoded with its mask, below.
    decodes = reading.keeps_sides if is_pairs else reading.decodes
    looking = dataclasses.replace(reading, decodes=decodes)
    whole = look_at_source(looking, images or source.store, source.pixels, pool)
    positions, results = source.store.origins().position, []
    for start, stop in itertools.pairwise(boundaries([s.records or 0 for s in dataset.shards])):
        rows = slice(start, stop)
        result = ShardResult(
            is_whole=bool(images) or not source.rejected,
            count=int(stop - start),
            positions=None if images else positions[rows],
            labels=None if is_pairs else source.labels[rows],
            image_hashes=None if whole.image_hashes is None else whole.image_hashes[rows],
            sides=None if whole.sides is None else whole.sides[rows],
            encoding=dict(source.encoding) if isinstance(source, ShardSource) else {},
        )
        results.append(result)
    names = [shard.companion for shard in dataset.shards if shard.companion]
    measure_files(dataset.root, names, False, whole)
    checks = {"framing", *["decode"] * reading.decodes}
    checks |= {"index"} if names and dataset.format.companion == "index" else set()
    found = Recount(dataset, results, listing_log(dataset), whole.files, checks)
    found.log.merge(whole.log)
    if images and not is_pairs:
        sizes = zip(images.listing.names, images.sizes.tolist(), strict=True)
        found.files |= {name: (size, "") for name, size in sizes}
    else:
        paths = {os.path.relpath(path, dataset.root): path for path in source.store.paths()}
        found.files |= {name: (path.stat().st_size, "") for name, path in paths.items()}
    if isinstance(source, PairSource) and reading.decodes:
        masks.check_pairs(found, source, params, pool)
    return found


def check_refusal(found: Recount) -> None:
    """Shards that a build refuses are at fault, unless they are not meant as a source of one."""
    if not (refusal := found.dataset.refusal) or found.damaged:
        return
    errors = (each for each in found.log.findings() if each.severity == "error")
    if any(each.message in refusal or f"/{each.file}" in refusal for each in errors):
        return  # another check has said it
    is_labelled = any(
        shard.split == "train" and (result.labels is not None or not result.count)
        for shard, result in found
    )
    if is_labelled and not any(each in refusal for each in (NOT_CLASSIFICATION, SEVERAL_SETS)):
        found.log.add_fault(_fault_of(refusal, found.dataset))
    elif not any(result.encoding.get("content") == "segmentation" for result in found.results):
        log.warning("these shards are taken as they are, but `split` would say: %s", refusal)


def check_source_shards(found: Recount, params: ReadingParams, pool: Pool) -> None:
    """Look for faults that do not hinder a build, such as an index that disagrees."""
    source, kind = found.dataset.source, found.dataset.format
    if not isinstance(source, ShardSource):
        return
    shards = [shard for shard in source.shards if shard.companion or kind.states_counts]
    options = ScanOptions(params=params, encoding={"content": kind.content}, validates=True)
    work = functools.partial(_lesser_faults, kind, found.dataset.root, options)
    with contextlib.closing(pool.map(work, shards, [1] * len(shards), "checking")) as results:
        for shard, faults in zip(shards, results, strict=True):
            for fault in faults:
                found.log.add_fault(fault, shard.name)


def _lesser_faults(kind: Format, root: Path, options: ScanOptions, shard: Shard) -> list[Fault]:
    faults: list[Fault] = []
    with ShardFile(root, shard) as file:
        scan_shard(kind.scan, file, options, faults.append)
    return [each for each in faults if each.effect != "record"]


@contextlib.contextmanager
def cache_at(folder: str) -> Iterator[None]:
    """Use another cache, or none at `os.devnull`: a proof may not rest on an earlier run."""
    before, os.environ["SHARDSMITH_CACHE"] = os.environ.get("SHARDSMITH_CACHE"), folder
    try:
        yield
    finally:
        del os.environ["SHARDSMITH_CACHE"]
        os.environ.update({} if before is None else {"SHARDSMITH_CACHE": before})
