"""A validation as text: the lines that a person reads, Markdown, and JUnit XML."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shardsmith.checks.findings import DatasetResult, Validation, printable, shown_path
from shardsmith.core.errors import LISTED_AT_MOST
from shardsmith.core.progress import counted, human_bytes, shown_splits
from shardsmith.sidecars.manifest import count_client_tests


def summary_text(validation: Validation, base: Path | None = None) -> str:
    """Each dataset with its findings, then the verdict."""
    lines = []
    for dataset in validation.datasets:
        verdict = "ok    " if dataset.ok else "FAILED"
        lines.append(f"{verdict} {shown_path(dataset.path, base)}: {_figures(dataset)}")
        lines += [f"  {each.severity} [{each.check}] {each}" for each in dataset.findings]
        if dataset.changes:
            changes = ", ".join(f"{count:,} {kind}" for kind, count in dataset.changes.items())
            lines.append(f"  since the baseline: {changes}")
    return "\n".join(map(printable, [*lines, f"{_verdict(validation)}."]))


def markdown_text(validation: Validation, base: Path | None = None) -> str:
    """The verdict, then each dataset with its findings and diff. Those that failed come first."""
    blocks = [f"## {_verdict(validation)}"]
    for dataset in sorted(validation.datasets, key=lambda each: each.ok):
        name = code(shown_path(dataset.path, base))
        blocks += [f"### {name}: {'ok' if dataset.ok else 'failed'}", f"{_figures(dataset)}."]
        lines = [
            f"- **{each.severity}**, {each.check}: {code(str(each))}"
            for each in dataset.findings[:LISTED_AT_MOST]
        ]
        if more := len(dataset.findings) - len(lines):
            lines.append(f"- and {more:,} more, which `shardsmith validate` lists")
        blocks += ["\n".join(lines)] * bool(lines)
        blocks += ["#### Since the baseline", dataset.diff.rstrip()] if dataset.diff else []
    return "\n\n".join(blocks) + "\n"


def code(text: str) -> str:
    """A Markdown code span. Backslashes would not stop GitHub from linking @name or an address."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " * bool({text[:1], text[-1:]} & {"`", " ", ""})
    return f"{fence}{gap}{printable(text)}{gap}{fence}"


def _verdict(validation: Validation) -> str:
    counts = (
        counted(len(validation.datasets), "dataset"),
        counted(len(validation.errors), "error"),
        counted(len(validation.warnings), "warning"),
    )
    return f"{'Passed' if validation.ok else 'Failed'}: {', '.join(counts)}"


def _figures(dataset: DatasetResult) -> str:
    shown = shown_splits(dataset.records, count_client_tests(dataset.label_counts))
    figures = [dataset.format, *(f"{count:,} {split}" for split, count in shown.items())]
    if dataset.skew is not None:
        figures += [counted(len(dataset.client_sizes), "client"), f"label skew {dataset.skew:g}"]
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
