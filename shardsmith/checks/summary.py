"""A validation as text: the lines that a person reads, and JUnit XML."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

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


def junit_text(validation: Validation, base: Path | None = None) -> str:
    """A suite for each dataset, and a case for each check. Warnings are a case's output."""
    top = Element("testsuites", name="shardsmith validate")
    for dataset in validation.datasets:
        name = printable(shown_path(dataset.path, base))
        suite = SubElement(top, "testsuite", name=name)
        for check in dataset.checks:
            case = SubElement(suite, "testcase", classname=name, name=check)
            errors, warnings = (
                [printable(str(each)) for each in findings if each.check == check]
                for findings in (dataset.errors, dataset.warnings)
            )
            if errors:
                SubElement(case, "failure", message=errors[0], type=check).text = "\n".join(errors)
            if warnings:
                SubElement(case, "system-out").text = "\n".join(f"warning: {w}" for w in warnings)
    for each in (top, *top):
        each.set("tests", str(len(each.findall(".//testcase"))))
        each.set("failures", str(len(each.findall(".//failure"))))
        each.set("errors", "0")
    indent(top)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(top, encoding="unicode")}\n'
