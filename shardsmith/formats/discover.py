"""Find the datasets at or below a path: by their manifests, or else by names and first bytes."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.index import SPLITS
from shardsmith.formats.base import Format, Place, ShardSet
from shardsmith.formats.dataset import listed_dataset
from shardsmith.formats.params import ReadParams
from shardsmith.formats.registry import all_formats, format_named
from shardsmith.formats.scan import Fault
from shardsmith.formats.series import split_of_folder
from shardsmith.sidecars.client import CLIENT_FILE
from shardsmith.sidecars.manifest import FORMAT_VERSION, MANIFEST, PROVENANCE
from shardsmith.storage.files import (
    is_folder,
    real_path,
)
from shardsmith.storage.streams import first_bytes
from shardsmith.storage.walk import Contents, contents, require_exists

_OUR_MANIFEST = re.compile(rb'\s*\{\s*"format_version":\s*(\d{1,9}),\s*"pipeline":')
_CLIENT = re.compile(r"client_(\d{4,9})", re.ASCII)
_INDEX_FOLDER = "idx_files"


def find_datasets(path: Path, params: ReadParams | None = None) -> list[ShardSet]:
    """The datasets at or below ``path``, in name order. Hidden folders are passed over."""
    require_exists(path)
    found = (
        _below(path, params or ReadParams(), frozenset()) if is_folder(path) else lone_shard(path)
    )
    if not found:
        nouns = ", ".join(each.noun for each in all_formats() if each.has_shards)
        raise DataError(
            f"{path}: holds nothing to check. Name a dataset that shardsmith wrote, {nouns}, "
            "or a folder above any of those."
        )
    return found


def lone_shard(path: Path) -> list[ShardSet]:
    """A file as a dataset, if it is a shard."""
    found = next((each for each in all_formats() if each.detect_file(path)), None)
    if found is None or not found.has_shards:
        return []
    return [ShardSet(path, found, [found.shard_at(path.parent, path.name)])]


def is_client_folder(folder: Path) -> bool:
    """Whether it has a client.json of ours."""
    return _OUR_MANIFEST.match(first_bytes(folder / CLIENT_FILE, 256)) is not None


def unlisted_datasets(root: Path, found: Contents, params: ReadParams) -> list[ShardSet]:
    """A dataset for each format that has shards here, or in split and client folders."""
    return _find(root, found, list(_places(root, "", found, None)), params)[0]


def _below(folder: Path, params: ReadParams, above: frozenset[str]) -> list[ShardSet]:
    if (real := str(real_path(folder))) in above:
        return []
    try:
        found = contents(folder)
        if dataset := _ours(folder, found, params):
            return [dataset]
        places = list(_places(folder, "", found, None))
        datasets, source = _find(folder, found, places, params)
    except (DataError, OSError) as error:
        return [_refused(folder, Fault.of(error, folder, "shard", "files"))]
    if source and source.content != "classification":  # its folders would pass for classes
        return datasets
    taken = {_INDEX_FOLDER, *(each.prefix.partition("/")[0] for each in places)} if datasets else ()
    others = [name for name in found.folders if name not in taken]
    below = [each for name in others for each in _below(folder / name, params, above | {real})]
    if not (datasets or source):
        for each in all_formats():
            if whole := each.find_last(folder, found, below, params):
                return [whole]
    covered = {each.format.name for each in datasets if each.format.takes_subfolders}
    return [
        *datasets,
        *(each for each in below if each.manifest or each.format.name not in covered),
    ]


def _ours(folder: Path, found: Contents, params: ReadParams) -> ShardSet | None:
    """The dataset that shardsmith wrote here, even if its manifest is lost or damaged."""
    name = CLIENT_FILE if is_client_folder(folder) else MANIFEST
    signed = _OUR_MANIFEST.match(first_bytes(folder / name, 256))
    message = "is missing, so a changed file may go unseen."
    fault = Fault(message, None, "warning", "manifest", MANIFEST)
    if name in found.files:
        try:
            return listed_dataset(folder, name)
        except DataError as error:
            fault = Fault.of(error, folder / name, "error", "manifest", name)
    if not signed and PROVENANCE not in found.files:  # other tools write a manifest.json too
        return None
    if signed and int(signed[1]) > FORMAT_VERSION:  # its files may be of any kind
        return _refused(folder, fault)
    rest = dataclasses.replace(found, files=[each for each in found.files if each != name])
    without_shards = ShardSet(folder, format_named("indices"))
    dataset = next(iter(unlisted_datasets(folder, rest, params)), without_shards)
    return dataclasses.replace(dataset, faults=[fault, *dataset.faults])


def _refused(folder: Path, fault: Fault) -> ShardSet:
    return ShardSet(folder, Format(), faults=[fault], is_refused=True)


def _places(root: Path, prefix: str, found: Contents, client: int | None) -> Iterator[Place]:
    yield Place(prefix, found, None, client)
    for name in found.folders:
        number = _CLIENT.fullmatch(name) if client is None else None
        if not number and not split_of_folder(name):
            continue
        inside = contents(root / prefix / name)
        if PROVENANCE in inside.files:  # a dataset that happens to be called test
            continue
        if number:
            yield from _places(root, f"{name}/", inside, int(number[1]))
        else:
            yield Place(f"{prefix}{name}/", inside, split_of_folder(name), client)


def _find(
    root: Path, found: Contents, places: Sequence[Place], params: ReadParams
) -> tuple[list[ShardSet], Format | None]:
    """The datasets, and the format without shards of which this is a source, if there is one.

    That format ends the search, since its files may be named like shards: test_batch.
    """
    datasets: list[ShardSet] = []
    for each in all_formats():
        if not each.has_shards:
            if each.detect_folder(root, found):
                return _with_stray_indexes(datasets, places), each
        elif dataset := each.find(root, places, params):
            shards = sorted(
                dataset.shards,
                key=lambda s: (s.client is None, s.client or 0, SPLITS.index(s.split)),
            )
            datasets.append(dataclasses.replace(dataset, shards=shards))
    return _with_stray_indexes(datasets, places), None


def _with_stray_indexes(datasets: list[ShardSet], places: Sequence[Place]) -> list[ShardSet]:
    names = {each.prefix + name for each in places for name in each.contents.files}
    names.difference_update(shard.companion for each in datasets for shard in each.shards)
    message = "is the index of no shard here. Is a shard missing?"
    strays = [
        Fault(message, None, "warning", "index", n) for n in sorted(names) if n[-4:] == ".idx"
    ]
    return [
        dataclasses.replace(each, faults=[*each.faults, *strays])
        if each.format.companion == "index"
        else each
        for each in datasets
    ]
