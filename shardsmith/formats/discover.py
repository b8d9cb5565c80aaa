"""Find the datasets at or below a path: by their manifests, or else by names and first bytes.

This says only where they are. What a source holds is for its format's `open` to say.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardsmith.core.errors import DataError
from shardsmith.core.index import SPLITS, named_splits
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import without_warnings
from shardsmith.formats.base import Format, Place, ShardSet
from shardsmith.formats.dataset import listed_dataset
from shardsmith.formats.detect import detect, format_of
from shardsmith.formats.folder.layout import HoldsMasksError
from shardsmith.formats.huggingface.layout import snapshot_of
from shardsmith.formats.params import ReadParams
from shardsmith.formats.registry import all_formats, format_named
from shardsmith.formats.scan import Fault
from shardsmith.formats.series import split_of_folder, splits_of_folders
from shardsmith.formats.webdataset import is_mere_archive
from shardsmith.images.sniff import is_image_name
from shardsmith.sidecars.client import CLIENT_FILE
from shardsmith.sidecars.manifest import FORMAT_VERSION, MANIFEST, PROVENANCE
from shardsmith.storage.files import (
    is_file,
    is_folder,
    real_path,
)
from shardsmith.storage.streams import first_bytes
from shardsmith.storage.walk import Contents, any_below, contents, nothing_found, require_exists

_OUR_MANIFEST = re.compile(rb'\s*\{\s*"format_version":\s*(\d{1,9}),\s*"pipeline":')
_CLIENT = re.compile(r"client_(\d{4,9})", re.ASCII)
_INDEX_FOLDER = "idx_files"


def find_datasets(path: Path, params: ReadParams | None = None) -> list[ShardSet]:
    """The datasets at or below ``path``, in name order. Hidden folders are passed over."""
    require_exists(path)
    params = params or ReadParams()
    found = _below(path, params, frozenset()) if is_folder(path) else []
    # These flags describe one source, which may look like a folder of several.
    is_one = (params.levels or params.config) and not any(map(is_ours, found))
    if found and not is_one:
        return found
    try:
        kind, at = detect(path)
        if kind.name == "folder" and not any_below(at, is_image_name):
            raise nothing_found(at, "images")
    except DataError as error:
        if found:
            return found
        cause = str(error).replace(f"{path}: ", "It ", 1) if f"{path}: " in str(error) else error
        raise DataError(f"{path}: holds nothing to check. {cause}") from None
    if is_folder(at):
        return [_as_source(at, kind, found)]
    alone = lone_shard(at)
    return alone if kind.is_ours_only else [_as_source(at, kind, alone)]


def is_ours(dataset: ShardSet) -> bool:
    """Whether shardsmith wrote it, even if its manifest is lost."""
    return dataset.manifest is not None or is_file(dataset.path / PROVENANCE)


def lone_shard(path: Path) -> list[ShardSet]:
    """A file as a dataset, if it is a shard."""
    found = next((each for each in all_formats() if each.detect_file(path)), None)
    if found is None or not found.has_shards:
        return []
    return [ShardSet(path, found, [found.shard_at(path.parent, path.name)])]


def is_client_folder(folder: Path) -> bool:
    """Whether it has a client.json of ours, or is named as a client and has a ruined one."""
    head = first_bytes(folder / CLIENT_FILE, 256)
    if _OUR_MANIFEST.match(head):
        return True
    is_named = _CLIENT.fullmatch(folder.absolute().name) and is_file(folder / CLIENT_FILE)
    return bool(is_named) and b"{" not in head  # other tools write a client.json too


def unlisted_datasets(root: Path, found: Contents, params: ReadParams) -> list[ShardSet]:
    """A dataset for each format that has shards here, or in split and client folders."""
    return _find(root, found, list(_places(root, "", found, None)), params, with_trees=True)


def _below(folder: Path, params: ReadParams, above: frozenset[str]) -> list[ShardSet]:
    if (real := str(real_path(folder))) in above:
        return []
    try:
        found = contents(folder := snapshot_of(folder))
        if not found.folders and all(map(is_image_name, found.files)):  # most folders of a tree
            return []
        if dataset := _ours(folder, found, params):
            return [dataset]
        places = list(_places(folder, "", found, None))
        here = _here(folder, found, places, params)
    except (DataError, OSError) as error:
        return [_refused(folder, Fault.of(error, folder, "shard", "files"))]
    taken = {_INDEX_FOLDER, *(each.prefix.partition("/")[0] for each in places)}
    are_inside = any("/" in shard.name for each in here for shard in each.shards)
    others = [name for name in found.folders if not (are_inside and name in taken)]
    below = [each for name in others for each in _below(folder / name, params, above | {real})]
    if here and here[0].is_source and here[0].format.takes_subfolders:
        parts = (here[0].format.name, "folder")
        below = [each for each in below if is_ours(each) or each.format.name not in parts]
    if are_inside or any(each.is_source for each in here):
        return [*here, *below]
    if tree := _as_tree(folder, found, [e for e in below if not _is_archive(e)], params):
        return [tree[0], *(each for each in here if not _is_archive(each)), *tree[1:]]
    # Shards beside other folders are a source only if those hold no images.
    here = [dataclasses.replace(each, is_source=each.format.detect_last(folder)) for each in here]
    return [*here, *below]


def _here(
    folder: Path, found: Contents, places: Sequence[Place], params: ReadParams
) -> list[ShardSet]:
    """The source that a build would read in this folder, and the shards of each other format."""
    has_clients = any(place.client is not None for place in places)
    datasets = _find(folder, found, places, params, with_trees=has_clients)
    wrapped = (folder / name for name in found.folders if name == "data" or split_of_folder(name))
    if any(shard.client is not None for each in datasets for shard in each.shards) or any(
        is_file(each / PROVENANCE) for each in wrapped
    ):
        return datasets
    try:
        kind = format_of(folder, found)
    except DataError:  # about the shards' names; opening them says it again
        if not datasets:
            raise
        kind = datasets[0].format
    if kind is None or kind.is_ours_only:
        return datasets
    if not kind.is_evident(folder, found):
        return []
    others = (each for each in datasets if kind.has_shards and each.format.name != kind.name)
    return [_as_source(folder, kind, datasets), *(e for e in others if not _is_archive(e))]


def _as_source(path: Path, kind: Format, listed: Sequence[ShardSet]) -> ShardSet:
    """``path`` as a source, with its shards if they are among those ``listed``."""
    own = (each for each in listed if (each.path, each.format.name) == (path, kind.name))
    return dataclasses.replace(next(own, ShardSet(path, kind)), is_source=True, is_refused=False)


def _is_archive(dataset: ShardSet) -> bool:
    """Whether these are tars of plain files, which beside a tree are what it came from."""
    paths = (dataset.root / shard.name for shard in dataset.shards)
    return dataset.format.name == "webdataset" and all(map(is_mere_archive, paths))


def _as_tree(
    folder: Path, found: Contents, below: list[ShardSet], params: ReadParams
) -> list[ShardSet]:
    """``folder`` as one tree of images, and the datasets beside its images; or nothing."""
    if any(map(is_ours, below)) and not named_splits(found.folders):
        return []  # a folder of outputs, which need not be walked
    holders = _holders(folder)
    has_table = any(name.endswith((".csv", ".jsonl")) for name in found.files)
    if not (holders or (has_table and any(map(is_image_name, found.files)))):
        return []
    apart = [each for each in below if not _is_tree(each)]
    inside = [each for each in apart if each.path.relative_to(folder).parts[0] in holders]
    tree = ShardSet(folder, format_named("folder"), is_source=True)
    if any(map(is_ours, inside)):
        return []
    if not _has_splits(folder):
        classes = [name for name in holders if _has_images(folder / name)]
        if apart and len(classes) < 2:
            return []
        has_wholes = any(each.format.name == "pairs" or _has_splits(each.path) for each in below)
        if has_wholes and len(holders) > 1 and not _opens(tree, params):
            return []  # a folder above several datasets
        if len(holders) == 1 and any(each.format.name == "pairs" for each in below):
            return []
    return [tree, *(each for each in apart if each not in inside)]


def _is_tree(dataset: ShardSet) -> bool:
    return dataset.is_source and dataset.format.name in ("folder", "pairs")


def _has_images(folder: Path) -> bool:
    return any(map(is_image_name, contents(folder).files))


def _has_splits(path: Path) -> bool:
    """Whether all its images lie in folders of splits, and that for training has subfolders."""
    splits = named_splits(holders := _holders(path))
    is_nested = any(_holders(path / name) for name in splits if splits[name] == "train")
    return is_nested and len(splits) == len(holders)


def _holders(folder: Path) -> list[str]:
    """The subfolders that have an image at any depth."""
    return [name for name in contents(folder).folders if any_below(folder / name, is_image_name)]


def _opens(tree: ShardSet, params: ReadParams) -> bool:
    """Whether `split` reads this tree as one source, or sends it to `segmentation`."""
    try:
        with without_warnings():
            tree.format.open(tree.path, params, Pool())
    except DataError as error:
        return isinstance(error, HoldsMasksError)
    return True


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
    if not (signed or name == CLIENT_FILE or PROVENANCE in found.files):
        return None  # other tools write a manifest.json too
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
    split_of = splits_of_folders(root / prefix, found)
    for name in found.folders:
        number = _CLIENT.fullmatch(name) if client is None else None
        if not number and name not in split_of:
            continue
        inside = contents(root / prefix / name)
        if PROVENANCE in inside.files:  # a dataset that happens to be called test
            continue
        if number:
            yield from _places(root, f"{name}/", inside, int(number[1]))
        else:
            yield Place(f"{prefix}{name}/", inside, split_of[name], client)


def _find(
    root: Path, found: Contents, places: Sequence[Place], params: ReadParams, with_trees: bool
) -> list[ShardSet]:
    """The shards of each format, by their names. Folders of classes count only ``with_trees``."""
    datasets: list[ShardSet] = []
    for each in all_formats():
        if not each.has_shards:
            if each.detect_folder(root, found):  # its files may be named like shards: test_batch
                break
        elif (with_trees or each.name != "folder") and (dataset := each.find(root, places, params)):
            shards = sorted(
                dataset.shards,
                key=lambda s: (s.client is None, s.client or 0, SPLITS.index(s.split)),
            )
            datasets.append(dataclasses.replace(dataset, shards=shards))
    return _with_stray_indexes(datasets, places)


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
