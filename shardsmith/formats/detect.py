"""Find out from its content which format a source has, and open it."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from shardsmith.core.errors import DataError, bullets, located
from shardsmith.core.index import Source
from shardsmith.core.parallel import Pool
from shardsmith.core.params import REQUIRED, option
from shardsmith.formats.base import Format
from shardsmith.formats.cifar.download import DownloadParams, fetched
from shardsmith.formats.huggingface.layout import snapshot_of
from shardsmith.formats.params import ReadParams
from shardsmith.formats.registry import all_formats
from shardsmith.storage.files import (
    is_folder,
    read_head,
)
from shardsmith.storage.walk import (
    Contents,
    contents,
    count_beside,
    descend,
    nothing_found,
    require_exists,
    require_not_archive,
)
from shardsmith.tables.samples import NO_VALUE, Cells


@dataclass(frozen=True, kw_only=True)
class AnySourceParams(ReadParams, DownloadParams):
    """A source of any format, and how it is read."""

    source: Path = option(
        REQUIRED,
        "folders of classes, a CSV of paths and labels, shards, CIFAR batches, idx files, "
        "a Hugging Face dataset, arrays, or a dataset that shardsmith wrote",
        recorded="local",
    )


def open_any(params: AnySourceParams, pool: Pool) -> Source:
    """The labelled images at ``params.source``."""
    found, path = detect(fetched(params, params.source, pool.runtime))
    if found.content != "classification":
        raise DataError(
            f"{path}: holds {found.noun}, and no classes. Use `shardsmith {found.content}`."
        )
    return open_detected(found, path, params, pool)


def open_detected(found: Format, path: Path, params: ReadParams, pool: Pool) -> Source:
    """What `detect` found, opened. Builds and checks both read a source through this."""
    if params.config is not None and not (found.has_configs and is_folder(path)):
        raise DataError(
            f"{path}: is read as {found.noun}, with no configs to choose from. Remove --config, "
            "and name the folder that you want."
        )
    source = found.open(path, params, pool)
    if len(source) and source.labels.min() < 0:
        row = int(source.labels.argmin())
        raise DataError(
            f"{path}: {source.store.name(row)} has the label {source.labels[row]}, but a class "
            "is a whole number from 0. Leave unlabelled shards out of the folder."
        )
    if source.kind != "folder" and found.name != "dataset" and not params.takes_labels_as_written:
        _require_clean_words(source)
    if found.name in ("folder", "dataset") or not is_folder(path):
        return source  # which has counted for itself, or has nothing else
    return dataclasses.replace(source, ignored=count_beside(source.store.paths()))


def require_training(source: Source) -> None:
    """Refuse a source whose training samples are all bad items."""
    if source.rejected and not source.splits.get("train"):
        bad = [f"{each.item}: {each.reason}" for each in source.rejected]
        raise DataError(f"{source.path}: has no training sample that can be read:{bullets(bad)}")


def _require_clean_words(source: Source) -> None:
    """Labels that records give as words are held to the rules of a table's."""
    named = {n: each.source for n, each in source.classes.items() if isinstance(each.source, str)}
    labels = list(named)

    def place(number: int) -> str:
        return source.name(int((source.labels == labels[number]).argmax()))

    with located(source.path):
        for number, word in enumerate(named.values()):
            if NO_VALUE.fullmatch(word):
                raise DataError(
                    f"{place(number)}: has the label {word!r}, which stands for no value. Correct "
                    "it, or give --literal-labels if it is a class."
                )
        Cells(named.values(), place).unify_spelling("the label")


def detect(path: Path) -> tuple[Format, Path]:
    """The format, and the file or folder to open: ``path``, or what it only wraps."""
    require_exists(path)
    if not is_folder(path):
        read_head(path)
        if found := next((each for each in all_formats() if each.detect_file(path)), None):
            return found, path
        require_not_archive(path, "a folder")
        raise DataError(f"{path}: is neither a CSV nor a shard. Name {_nouns()}.")
    path = snapshot_of(path)
    folder = descend(path, lambda folder, inside: format_of(folder, inside) is not None)
    if folder is not None and (found := format_of(folder, contents(folder))):
        return found, folder
    if found := next((each for each in all_formats() if each.detect_last(path)), None):
        return found, path
    raise nothing_found(path, f"data that can be read ({_nouns()})")


def format_of(folder: Path, inside: Contents) -> Format | None:
    """The format of which this very folder is a source. See also `Format.detect_last`."""
    return next((each for each in all_formats() if each.detect_folder(folder, inside)), None)


def _nouns() -> str:
    *most, last = filter(None, (each.noun for each in all_formats()))
    return f"{', '.join(most)} or {last}"
