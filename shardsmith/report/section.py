"""All that the page says of one dataset."""

import contextlib
import csv
import dataclasses
import os
import re
from dataclasses import dataclass
from pathlib import Path

from shardsmith.checks.findings import CHECKS, DatasetResult, Finding
from shardsmith.checks.params import ReadingParams
from shardsmith.checks.raw import datasets_at, opened
from shardsmith.core.errors import DataError
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import shown_splits, without_warnings
from shardsmith.formats.base import ShardSet
from shardsmith.pipelines.sweep import TABLE
from shardsmith.report.charts import Bars, HeatMap, bars_of, heat_map, heat_maps
from shardsmith.report.class_counts import ClassCounts, ClassNames, count_classes
from shardsmith.report.command import Rebuild, Setting, rebuild_of, settings_of
from shardsmith.report.gallery import Gallery, gallery_of
from shardsmith.report.pairs import PairGroup, pair_groups
from shardsmith.report.panels import Panel, partition_in, sweep_panels, titles_of
from shardsmith.report.words import CLASS, CLIENT, IDENTITY, RAREST, SPLIT, Noun, clipped
from shardsmith.sidecars.manifest import (
    ClassEntry,
    Manifest,
    count_client_tests,
    read_classes,
    read_manifest,
    without_ignore,
)

DETAILED_AT_MOST = 40
_SWEEP_MAPS_AT_MOST = 12
_MESSAGE_LENGTH = 700


@dataclass(frozen=True)
class Budget:
    """How much each dataset may show, so that the page stays small however much it describes."""

    cells: int
    findings: int
    rows: int
    image_bytes: int

    @classmethod
    def shared_by(cls, datasets: int, with_findings: int) -> "Budget":
        share = min(max(datasets, 1), DETAILED_AT_MOST)
        return cls(
            cells=min(10_000, 60_000 // share),
            findings=min(200, 600 // min(max(with_findings, 1), DETAILED_AT_MOST)),
            rows=min(200, 600 // share),
            image_bytes=1_600_000 // share,
        )


@dataclass(frozen=True)
class FindingGroup:
    """Findings of one kind, so that a thousand of them cannot hide a single one of another."""

    severity: str
    check: str
    total: int
    shown: list[Finding]


def groups_of(result: DatasetResult, at_most: int) -> list[FindingGroup]:
    """Errors first. The groups share ``at_most`` findings, and each shows one at least."""
    grouped: dict[tuple[str, str], list[Finding]] = {}
    for each in result.findings:
        grouped.setdefault((each.severity, each.check), []).append(each)
    rank = {check: place for place, check in enumerate(CHECKS)}
    keys = sorted(grouped, key=lambda key: (key[0] != "error", rank.get(key[1], len(rank))))
    share = max(at_most // max(len(keys), 1), 1)
    return [
        FindingGroup(
            *key, len(grouped[key]), [_portable(each, result) for each in grouped[key][:share]]
        )
        for key in keys
    ]


def _portable(finding: Finding, result: DatasetResult) -> Finding:
    """Return the finding with a short message that holds no absolute path."""
    message = finding.message
    for folder in (result.path.absolute(), result.path.resolve()):
        message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), folder.name)
    return dataclasses.replace(finding, message=clipped(message, _MESSAGE_LENGTH))


@dataclass(frozen=True)
class Trial:
    """A line of sweep.csv."""

    name: str
    alpha: str
    seed: str
    clients: int
    skew: float
    sizes: tuple[float, ...]  # the least, the median and the largest
    moved: int

    @property
    def scheme(self) -> str:
        """The name, less the settings that have columns of their own."""
        return re.sub(r"_(alpha|clients|seed)\d[^_]*", "", self.name).replace("_", ", ")


def trials_of(folder: Path) -> list[Trial]:
    """Read a sweep's table. A damaged one gives no lines, since the findings report it."""
    try:
        with (folder / TABLE).open(encoding="utf-8", newline="") as file:
            return [_trial(row) for row in csv.DictReader(file)]
    except (OSError, csv.Error, KeyError, TypeError, ValueError):
        return []


def _trial(row: dict[str, str]) -> Trial:
    return Trial(
        row["name"],
        row["alpha"].removesuffix(".0"),
        row["seed"],
        int(row["clients"]),
        float(row["skew"]),
        tuple(float(row[f"{which}_size"]) for which in ("min", "median", "max")),
        int(row["moved"]),
    )


def sweep_maps(folder: Path, trials: list[Trial], cells: int) -> list[list[tuple[str, HeatMap]]]:
    """Titled heat maps of a sweep's first seed, in a group for each number of clients.

    There are none if the sweep is damaged, or too old to have its labels.
    """
    names = [each.name for each in trials if each.seed == trials[0].seed]
    panels: list[Panel] = []
    room = 3 * cells
    with contextlib.suppress(DataError):
        for panel in sweep_panels(folder, names[:_SWEEP_MAPS_AT_MOST]):
            if (room := room - min(cells, len(panel.table.rows) * len(panel.table.columns))) < 0:
                break
            panels.append(panel)
    groups: dict[int, list[tuple[str, ClassCounts]]] = {}
    for title, panel in zip(titles_of(panels) if panels else [], panels, strict=True):
        groups.setdefault(len(panel.table.rows), []).append((title, panel.table))
    titled = (zip(*group, strict=True) for group in groups.values())
    return [
        list(zip(titles, heat_maps(tables, CLIENT, CLASS, cells), strict=True))
        for titles, tables in titled
    ]


@dataclass(frozen=True)
class Detail:
    """The charts, thumbnails and parameters of one dataset, as dataset.html reads them."""

    groups: list[FindingGroup]
    splits: str
    scheme: str
    row: Noun
    column: Noun
    label: Noun  # what a record is counted by
    heat: HeatMap | None
    bars: Bars | None
    shuffled_skew: float | None
    trials: list[Trial]
    sweep_maps: list[list[tuple[str, HeatMap]]]
    gallery: Gallery | None
    pairs: list[PairGroup]
    manifest: Manifest | None
    settings: list[Setting]
    rebuild: Rebuild | None
    given_command: str | None


@dataclass(frozen=True)
class Section:
    """A dataset's part of the page. Without a ``detail``, it has only its line in the overview."""

    name: str
    anchor: str
    result: DatasetResult
    records: int
    classes: int
    detail: Detail | None


def section_of(
    result: DatasetResult,
    name: str,
    anchor: str,
    budget: Budget | None,
    how: ReadingParams,
    has_thumbnails: bool,
    command: str | None,
) -> Section:
    """Describe a dataset: no detail if ``budget`` is None. ``how`` says how a source is read."""
    reading = how if has_thumbnails else None
    manifest, entries = _described(result)
    needs_files = (budget and reading) or not manifest
    dataset = _dataset(result, how) if needs_files and result.format != "indices" else None
    entries = entries or list(dataset.classes if dataset else [])
    column = IDENTITY if result.pipeline == "face" else CLASS
    has_masks = result.pipeline == "segmentation"
    entries = without_ignore(entries) if has_masks else entries
    names = ClassNames(entries, column)
    table = count_classes(result.label_counts, names, _client_values(result) if budget else [])
    sizes = result.records
    classes = max(len({each.source for each in entries}), len(table.columns) if table else 0)
    if budget is None:
        return Section(name, anchor, result, sum(sizes.values()), classes, None)
    row = CLIENT if result.client_sizes or result.pipeline == "sweep" else SPLIT
    gallery, heat = None, None
    if dataset and reading:
        clients = dict(zip(table.rows, table.row_names, strict=True)) if table else {}
        gallery = gallery_of(dataset, result, names, clients, reading, budget.image_bytes)
    if table and len(table.rows) > 1:  # one row is better as a bar chart
        heat = heat_map(table, row, column, budget.cells)
    shown = shown_splits(sizes, count_client_tests(result.label_counts))
    trials = trials_of(result.path) if result.pipeline == "sweep" else []
    detail = Detail(
        groups=groups_of(result, budget.findings),
        splits=" · ".join(f"{split} {count:,}" for split, count in list(shown.items())[:4]),
        scheme=str(manifest.parameters.get("partition") or "") if manifest else "",
        row=row,
        column=column,
        label=RAREST if has_masks else column,
        heat=heat,
        bars=_bars(table, heat, column) if table else None,
        shuffled_skew=table.shuffled_skew() if table and result.skew is not None else None,
        trials=trials,
        sweep_maps=sweep_maps(result.path, trials, budget.cells) if trials else [],
        gallery=gallery,
        pairs=pair_groups(result, dataset, reading, budget.image_bytes // 4),
        manifest=manifest,
        settings=settings_of(manifest) if manifest else [],
        rebuild=rebuild_of(manifest) if manifest else None,
        given_command=command,
    )
    return Section(name, anchor, result, sum(sizes.values()), classes, detail)


def _described(result: DatasetResult) -> tuple[Manifest | None, list[ClassEntry]]:
    """What is unreadable is a finding already, and the page goes on without it."""
    manifest, entries = None, []
    with contextlib.suppress(DataError):
        manifest = read_manifest(result.path)
        entries = read_classes(result.path)
    return manifest, entries


def _client_values(result: DatasetResult) -> list[list[str]]:
    with contextlib.suppress(DataError):
        if partition := partition_in(result.path):
            return partition.client_values
    return []


def _dataset(result: DatasetResult, how: ReadingParams) -> ShardSet | None:
    with contextlib.suppress(DataError), without_warnings():  # the validation has given them
        path = result.path.resolve()
        here = [each for each in datasets_at(result.path, how) if each.path.resolve() == path]
        # A source may turn out to be of another format when it is opened.
        alike = [each for each in here if each.format.name == result.format]
        alike += [each for each in here if each.is_source]
        return opened(alike[0], how, Pool()) if alike else None
    return None


def _bars(table: ClassCounts, heat: HeatMap | None, column: Noun) -> Bars | None:
    """The sizes of the clients; else of the classes, unless a table has them already."""
    if heat and table.holder == "client":
        return bars_of(CLIENT, table.row_names, table.row_totals.tolist())
    if heat and heat.is_table:
        return None
    return bars_of(column, table.columns, table.column_totals.tolist())
