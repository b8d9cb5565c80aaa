"""Fail unless a variant's shards are sound, and record the findings, the metrics and a plot."""

import textwrap
from pathlib import Path
from typing import Any

from shardsmith.checks.findings import DatasetResult
from shardsmith.cli.repository import run_stage
from shardsmith.core.errors import bullets
from shardsmith.core.hashing import file_digest
from shardsmith.core.progress import log
from shardsmith.repository import layout
from shardsmith.repository.artifacts import write_file, write_json
from shardsmith.repository.publish import validation_of
from shardsmith.repository.variants import Variant

# The metrics are kept in git and shown as a table, which 100,000 identities would swamp.
_CLASSES_LISTED_AT_MOST = 1000


def main(variant: Variant) -> None:
    validation = validation_of(variant)
    warnings = [f"{each.path}/{found}" for each in validation.datasets for found in each.warnings]
    if warnings:
        short = [textwrap.shorten(each, 200, placeholder=" ...") for each in warnings]
        log.warning("%s:%s\n  %s has them in full.", variant.out, bullets(short), layout.REPORT)

    # A manifest has every file's hash, so its digest changes whenever a byte does.
    manifests = [file_digest(folder / "manifest.json") for folder in variant.datasets]
    validated = variant.below(layout.VALIDATED)
    write_file(validated / "validation.json", validation.to_json(Path()).encode())
    write_json(validated / "manifests.json", manifests)

    # Of the clients' folder, whose own name spells parameters and would spoil a diff.
    last = next(each for each in validation.datasets if each.path == variant.datasets[-1])
    reports = variant.below(layout.REPORTS)
    verdict = {"manifest": manifests[-1][:12], "warnings": len(warnings)}
    if variant.expect:  # the last stage fails on these
        verdict["broken_expectations"] = len(validation.errors)
    write_json(reports / "metrics.json", metrics_of(last) | verdict)
    rows = "".join(f"{client},{size}\n" for client, size in last.client_sizes.items())
    rows = rows or f"all,{last.records.get('train', 0)}\n"
    write_file(reports / "clients.csv", f"client,records\n{rows}".encode())


def metrics_of(dataset: DatasetResult) -> dict[str, Any]:
    figures = {"records": dataset.records, "files": dataset.files, "bytes": dataset.bytes}
    if sizes := list(dataset.client_sizes.values()):
        extremes = {"smallest_client": min(sizes), "largest_client": max(sizes)}
        figures |= {"clients": len(sizes), **extremes, "skew": dataset.skew}
    if sizes := list(dataset.class_sizes.values()):
        extremes = {"smallest_class": min(sizes), "largest_class": max(sizes)}
        listed = {"by_class": dataset.class_sizes} if len(sizes) <= _CLASSES_LISTED_AT_MOST else {}
        figures |= {"classes": len(sizes), **extremes, **listed}
    return figures


if __name__ == "__main__":
    run_stage(main)
