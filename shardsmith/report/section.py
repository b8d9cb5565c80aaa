"""All that the page says of one dataset."""

import contextlib
from dataclasses import dataclass

from shardsmith.checks.dataset import Dataset
from shardsmith.checks.discover import find_datasets
from shardsmith.checks.findings import DatasetResult
from shardsmith.checks.params import ReadingParams
from shardsmith.core.errors import DataError
from shardsmith.report.bars import Bars, bars_of
from shardsmith.report.budget import Budget
from shardsmith.report.command import Rebuild, Setting, rebuild_of, settings_of
from shardsmith.report.findings import Group, groups_of
from shardsmith.report.gallery import Gallery, gallery_of
from shardsmith.report.heatmap import HeatMap, heat_map
from shardsmith.report.holdings import ClassNames, Holdings, holdings_of
from shardsmith.report.sweeps import Trial, trials_of
from shardsmith.report.words import CLASS, CLIENT, IDENTITY, SPLIT, Noun
from shardsmith.sidecars.manifest import ClassEntry, Manifest, read_classes, read_manifest


@dataclass(frozen=True)
class Detail:
    groups: list[Group]
    splits: str
    scheme: str
    row: Noun
    column: Noun
    heat: HeatMap | None
    bars: Bars | None
    shuffled_skew: float | None
    trials: list[Trial]
    gallery: Gallery | None
    manifest: Manifest | None
    settings: list[Setting]
    rebuild: Rebuild | None
    given_command: str | None


@dataclass(frozen=True)
class Section:
    """Without a ``detail``, a dataset has only its line in the overview."""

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
    reading: ReadingParams | None,
    command: str | None,
) -> Section:
    """With no ``budget`` it has no detail, and with no ``reading`` no images."""
    manifest, entries = _described(result)
    needs_files = (budget and reading) or (result.format == "folder" and not manifest)
    dataset = _dataset(result) if needs_files and result.format != "indices" else None
    entries = entries or list(dataset.classes if dataset else [])
    column = IDENTITY if result.pipeline == "face" else CLASS
    names = ClassNames(entries, column)
    holdings = holdings_of(result.label_counts, names)
    sizes = result.records
    classes = max(len({each.source for each in entries}), len(holdings.columns) if holdings else 0)
    if budget is None:
        return Section(name, anchor, result, sum(sizes.values()), classes, None)
    row = CLIENT if result.client_sizes else SPLIT
    gallery, heat = None, None
    if dataset and reading:
        gallery = gallery_of(dataset, result, names, reading, budget.image_bytes)
    if holdings and len(holdings.rows) > 1:  # one row is better as a bar chart
        heat = heat_map(holdings, row, column, budget.cells)
    detail = Detail(
        groups=groups_of(result, budget.findings),
        splits=" · ".join(f"{split} {count:,}" for split, count in list(sizes.items())[:4]),
        scheme=str(manifest.parameters.get("partition") or "") if manifest else "",
        row=row,
        column=column,
        heat=heat,
        bars=_bars(holdings, heat, column) if holdings else None,
        shuffled_skew=holdings.shuffled_skew() if holdings and result.skew is not None else None,
        trials=trials_of(result.path) if result.pipeline == "sweep" else [],
        gallery=gallery,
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


def _dataset(result: DatasetResult) -> Dataset | None:
    with contextlib.suppress(DataError):
        for each in find_datasets(result.path):
            if each.format == result.format and each.path.resolve() == result.path.resolve():
                return each
    return None


def _bars(holdings: Holdings, heat: HeatMap | None, column: Noun) -> Bars | None:
    """The sizes of the clients; else of the classes, unless a table has them already."""
    if heat and holdings.holder == "client":
        return bars_of(CLIENT, holdings.rows, holdings.row_totals.tolist())
    if heat and heat.is_table:
        return None
    return bars_of(column, holdings.columns, holdings.column_totals.tolist())
