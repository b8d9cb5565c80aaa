"""A validation as JUnit XML: a suite for each dataset, and a case for each check."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shardsmith.checks.findings import Validation, printable, shown_path


def junit_text(validation: Validation, base: Path | None = None) -> str:
    """Errors fail their case; warnings are its output."""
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
