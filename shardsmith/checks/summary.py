"""A validation as the lines that a person reads."""

from pathlib import Path

from shardsmith.checks.findings import DatasetResult, Validation, printable, shown_path
from shardsmith.core.progress import counted, human_bytes, shown_splits
from shardsmith.sidecars.manifest import count_client_tests


def summary_text(validation: Validation, base: Path | None = None) -> str:
    """Each dataset with its findings, then the verdict."""
    lines = []
    for dataset in validation.datasets:
        verdict = "ok    " if dataset.ok else "FAILED"
        lines.append(f"{verdict} {shown_path(dataset.path, base)}: {_figures(dataset)}")
        lines += [f"  {each.severity} [{each.check}] {each}" for each in dataset.findings]
    counts = (
        counted(len(validation.datasets), "dataset"),
        counted(len(validation.errors), "error"),
        counted(len(validation.warnings), "warning"),
    )
    lines.append(f"{'Passed' if validation.ok else 'Failed'}: {', '.join(counts)}.")
    return "\n".join(map(printable, lines))


def _figures(dataset: DatasetResult) -> str:
    shown = shown_splits(dataset.records, count_client_tests(dataset.label_counts))
    figures = [dataset.format, *(f"{count:,} {split}" for split, count in shown.items())]
    if dataset.skew is not None:
        figures += [counted(len(dataset.client_sizes), "client"), f"skew {dataset.skew:g}"]
    return ", ".join([*figures, human_bytes(dataset.bytes)])
