"""Recount a variant's shards, fail if they are not sound, and record metrics and a plot."""

from pathlib import Path
from typing import Any

from shardsmith.checks.findings import DatasetResult
from shardsmith.checks.validate import validate
from shardsmith.core.errors import DataError, bullets
from shardsmith.core.hashing import file_digest
from shardsmith.core.progress import log
from shardsmith.sidecars.manifest import MANIFEST
from stages.support import artifacts, layout
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    validation = validate(variant.out)
    datasets = validation.datasets
    if not validation.ok:
        errors = [f"{each.path}/{finding}" for each in datasets for finding in each.errors]
        raise DataError(f"{variant.out}: is not sound.{bullets(errors)}")
    if warnings := [f"{each.path}/{finding}" for each in datasets for finding in each.warnings]:
        log.warning("%s:%s", variant.out, bullets(warnings))
    artifacts.write_file(variant.work / "validation.json", validation.to_json(Path()).encode())

    reports = variant.below(layout.REPORTS)
    # The clients' folder comes last. Its own name spells parameters, which would spoil a diff.
    last = next(each for each in datasets if each.path == variant.datasets[-1])
    metrics = _metrics(last) | {"warnings": len(warnings)}
    artifacts.write_json(reports / "metrics.json", metrics)
    sizes = "".join(f"{client},{size}\n" for client, size in last.client_sizes.items())
    whole = f"all,{last.records.get('train', 0)}\n"
    artifacts.write_file(reports / "clients.csv", f"client,records\n{sizes or whole}".encode())


def _metrics(dataset: DatasetResult) -> dict[str, Any]:
    sizes = list(dataset.client_sizes.values())
    figures = {"records": dataset.records, "files": dataset.files, "bytes": dataset.bytes}
    if sizes:
        extremes = {"smallest_client": min(sizes), "largest_client": max(sizes)}
        figures |= {"clients": len(sizes), **extremes, "skew": dataset.skew}
    # The manifest has every file's hash, so this changes whenever a byte does.
    return figures | {"manifest": file_digest(dataset.path / MANIFEST)[:12]}


if __name__ == "__main__":
    run_stage(main)
