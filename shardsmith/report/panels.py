"""The partitions at a path, each as a table of clients by classes with a title."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shardsmith.checks.params import ReadingParams
from shardsmith.checks.raw import datasets_at, read_labels
from shardsmith.checks.recount import counts_of, scheme_counts
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError
from shardsmith.core.parallel import Pool
from shardsmith.formats.base import ShardSet
from shardsmith.pipelines.sweep import LABELS, TABLE
from shardsmith.report.class_counts import ClassCounts, ClassNames, count_classes
from shardsmith.report.words import CLASS, IDENTITY, RAREST, Noun, clipped
from shardsmith.sidecars.manifest import Manifest, read_classes, without_ignore
from shardsmith.sidecars.partition import FILE_NAME, PartitionFile, decode
from shardsmith.storage.files import is_file, read_bytes, real_path

_MAIN_SETTINGS = (
    "scheme",
    "alpha",
    "classes_per_client",
    "shards_per_client",
    "by",
    "strictness",
    "long_tail",
    "label_noise",
)
_SETTING_TEXTS = {
    "scheme": "{}",
    "alpha": "\N{GREEK SMALL LETTER ALPHA} = {}",
    "clients": "{} clients",
    "classes_per_client": "{} classes each",
    "shards_per_client": "{} shards each",
}
# A partition records these only where it uses them, but the baseline needs a title too.
_WHEN_UNUSED = {"long_tail": False, "label_noise": 0.0}
_TITLE_LENGTH = 80


@dataclass(frozen=True)
class Panel:
    """One partition. ``settings`` are its scheme and parameters, as far as they are known."""

    name: str
    table: ClassCounts
    noun: Noun = CLASS
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)


def panels_at(path: Path, how: ReadingParams) -> Iterator[Panel]:
    """The panels of a dataset, a sweep, one combination of it, or all datasets below a folder."""
    if is_file(path / FILE_NAME) and is_file((sweep := real_path(path).parent) / TABLE):
        yield from sweep_panels(sweep, [real_path(path).name])
        return
    datasets = datasets_at(path, how)
    sweeps = {each.root: each.manifest for each in datasets if _pipeline(each) == "sweep"}
    # A sweep that wrote shards has each combination twice.
    drawn = {root.parent / name for root, each in sweeps.items() for name in combinations(each)}
    for dataset in datasets:
        if dataset.root in sweeps:
            yield from sweep_panels(dataset.path, combinations(dataset.manifest))
        elif dataset.root not in drawn and (panel := _dataset_panel(dataset, how)):
            yield panel


def titles_of(panels: Sequence[Panel]) -> list[str]:
    """What tells each panel from the others: the settings that differ, or else its name."""
    settings = [panel.settings for panel in panels]
    keys = dict.fromkeys(key for each in settings for key in each)
    unused = {key: value for key, value in _WHEN_UNUSED.items() if key in keys}
    settings = [{**unused, **each} for each in settings]
    varying = [
        key for key in keys if len({repr(each[key]) for each in settings if key in each}) > 1
    ]
    # A sweep over schemes shows the main setting of each too, as does a partition on its own.
    shown = {*varying, *(_MAIN_SETTINGS if "scheme" in varying or not varying else ())}
    titles = [
        ", ".join(
            _setting_text(key, each[key])
            for key in keys
            if key in shown and each.get(key) is not None
        )
        for each in settings
    ]
    if all(titles) and len(set(titles)) == len(titles) and max(map(len, titles)) <= _TITLE_LENGTH:
        return titles
    return [clipped(panel.name, _TITLE_LENGTH) for panel in panels]


def _setting_text(key: str, value: object) -> str:
    if isinstance(value, bool):
        return f"{'with' if value else 'no'} {key.replace('_', ' ')}"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    text = ",".join(map(str, value)) if isinstance(value, list) else text
    if key == "scheme":
        text = text.replace("-", " ").capitalize().replace("dirich", "Dirich").replace("Iid", "IID")
    return _SETTING_TEXTS.get(key, f"{key.replace('_', ' ')} {{}}").format(text)


def combinations(manifest: Manifest | None) -> list[str]:
    """The names of a sweep's partitions."""
    paths = [Path(file.path) for file in manifest.files] if manifest else []
    return [path.parent.name for path in paths if path.name == FILE_NAME]


def sweep_panels(folder: Path, names: Sequence[str]) -> Iterator[Panel]:
    """Count the classes of these combinations, from the sweep's indices and its labels."""
    labels, classes = _read_labels(folder), read_classes(folder)
    label_of = {each.source: each.label for each in classes}
    for name in names:
        path = folder / name / FILE_NAME
        partition = decode(read_bytes(path), str(path))
        noisy = {each.row: label_of.get(each.label, -1) for each in partition.noisy_labels}
        if partition.samples > len(labels) or -1 in noisy.values():
            raise DataError(f"{path}: does not fit {LABELS} beside it. Run the sweep again.")
        written = labels.copy()
        written[list(noisy)] = list(noisy.values())
        counts = [counts_of(("train", n), written[own]) for n, own in enumerate(partition.clients)]
        if table := count_classes(counts, ClassNames(classes), partition.client_values):
            yield Panel(name, table, CLASS, _settings(partition, name))


def partition_in(folder: Path) -> PartitionFile | None:
    """The dataset's partition.json, if it has one."""
    path = folder / FILE_NAME
    return decode(read_bytes(path), str(path)) if is_file(path) else None


def _dataset_panel(dataset: ShardSet, how: ReadingParams) -> Panel | None:
    """A dataset's panel; None without labels. Only one without a manifest has to be read."""
    partition = None
    if dataset.manifest:
        classes = dataset.classes if dataset.is_one_client else read_classes(dataset.path)
        partition = partition_in(dataset.path)
        counts = dataset.manifest.label_counts or scheme_counts(partition)
    else:
        found = read_labels(dataset, how, Pool())
        counts, classes = found.label_counts, found.classes
    noun = IDENTITY if _pipeline(dataset) == "face" else CLASS
    if _pipeline(dataset) == "segmentation":
        noun, classes = RAREST, without_ignore(classes)
    values = partition.client_values if partition else []
    table = count_classes(counts, ClassNames(classes, noun), values)
    settings = _settings(partition, dataset.root.name) if partition and partition.clients else {}
    return Panel(dataset.root.name, table, noun, settings) if table else None


def _pipeline(dataset: ShardSet) -> str | None:
    return dataset.manifest.pipeline if dataset.manifest else None


def _settings(partition: PartitionFile, folder: str) -> dict[str, Any]:
    settings = {"scheme": partition.scheme, "clients": None, **partition.parameters}
    if "matrix" in settings:  # recorded as a digest, which tells a reader nothing
        swept = re.search(r"_matrix-?([^_]+)", folder)
        settings["matrix"] = swept[1] if swept else None
    if settings.get("holdout_seed") == settings.get("seed"):  # it only follows the seed
        settings.pop("holdout_seed", None)
    return {**settings, "clients": len(partition.clients)}


def _read_labels(folder: Path) -> Ints:
    path = folder / LABELS
    if not is_file(path):
        raise DataError(
            f"{folder}: has no {LABELS}, which older versions did not write, so its clients' "
            "classes are unknown. Run the sweep again: its partitions will be the same."
        )
    try:
        labels: Ints = np.load(path).astype(np.int64, casting="safe").ravel()
    except (EOFError, OSError, TypeError, ValueError):
        raise DataError(f"{path}: is damaged. Run the sweep again.") from None
    return labels
