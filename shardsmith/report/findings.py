"""Findings in groups, so that a thousand of one kind cannot hide a single one of another."""

import dataclasses
import os
from dataclasses import dataclass

from shardsmith.checks.findings import CHECKS, DatasetResult, Finding
from shardsmith.report.words import clipped

_MESSAGE_LENGTH = 700


@dataclass(frozen=True)
class Group:
    severity: str
    check: str
    total: int
    shown: list[Finding]


def groups_of(result: DatasetResult, at_most: int) -> list[Group]:
    """Errors first. The groups share ``at_most`` findings, and each shows one at least."""
    grouped: dict[tuple[str, str], list[Finding]] = {}
    for each in result.findings:
        grouped.setdefault((each.severity, each.check), []).append(each)
    rank = {check: place for place, check in enumerate(CHECKS)}
    keys = sorted(grouped, key=lambda key: (key[0] != "error", rank.get(key[1], len(rank))))
    share = max(at_most // max(len(keys), 1), 1)
    return [
        Group(*key, len(grouped[key]), [_portable(each, result) for each in grouped[key][:share]])
        for key in keys
    ]


def _portable(finding: Finding, result: DatasetResult) -> Finding:
    """Short, and without the place where the dataset happens to lie."""
    message = finding.message
    for folder in (result.path.absolute(), result.path.resolve()):
        message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), folder.name)
    return dataclasses.replace(finding, message=clipped(message, _MESSAGE_LENGTH))
