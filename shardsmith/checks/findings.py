"""What a validation found. It holds no time and no host, so the same data gives the same JSON."""

import contextlib
import dataclasses
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from shardsmith.core.errors import DataError
from shardsmith.formats.scan import Fault
from shardsmith.sidecars.manifest import LabelCounts

Severity = Literal["error", "warning"]

FORMAT_VERSION = 1
# For one check of one file. A wrong index may be wrong on each of millions of lines.
LISTED_AT_MOST = 100

# The one check whose errors say nothing against a dataset's soundness.
EXPECTATIONS = "expectations"

# Every check by name, in the order in which they are shown, and what it proves.
CHECKS = {
    "manifest": "the manifest and the files that describe the data can be read",
    "files": "no file is missing, extra, resized or changed",
    "framing": "every record is whole, and its CRCs hold",
    "index": "each index agrees with its shard",
    "counts": "every stated count agrees with the records, counted afresh",
    "labels": "labels are in range, and every class is in training",
    "identities": "no identity is on two clients, or in both presets of face",
    "leakage": "no source record is in two splits or clients",
    "duplicates": "no two splits hold identical content",
    "label_conflicts": "no image is stored under two labels",
    "near_duplicates": "no two splits hold the same photograph",
    "decode": "every image decodes, with the right shape and mask values",
    "source": "each record is the one that its provenance names, rightly labelled",
    EXPECTATIONS: "the data keeps the rules that were given as expect",
}


@dataclass(frozen=True)
class Finding:
    """One fault in a dataset.

    ``file`` is relative to it, and ``message`` reads as "is cut short.".
    """

    severity: Severity
    check: str
    file: str
    position: str | None
    message: str

    def __str__(self) -> str:
        if self.check == EXPECTATIONS:  # which is of the whole dataset, and its position the rule
            return f"{self.position}: {self.message}"
        return f"{self.file}{f', {self.position}' if self.position else ''}: {self.message}"


def error(check: str, file: str, message: str, position: str | None = None) -> Finding:
    return Finding("error", check, file, position, message)


def warning(check: str, file: str, message: str, position: str | None = None) -> Finding:
    return Finding("warning", check, file, position, message)


class FindingLog:
    """Where checks write. Lists findings up to a limit for each file and check; counts the rest."""

    def __init__(self) -> None:
        self._listed: list[Finding] = []
        self._counts: Counter[tuple[Severity, str, str]] = Counter()

    def error(self, check: str, file: str, message: str, position: str | None = None) -> None:
        self._add(error(check, file, message, position))

    def warning(self, check: str, file: str, message: str, position: str | None = None) -> None:
        self._add(warning(check, file, message, position))

    def add_fault(self, fault: Fault, file: str = ".") -> None:
        """Log a scan's fault, as one of ``file`` unless it names another."""
        report = self.warning if fault.effect == "warning" else self.error
        report(fault.check, fault.file or file, fault.message, fault.position)

    def merge(self, other: "FindingLog") -> None:
        self._listed += other._listed
        self._counts.update(other._counts)

    @contextlib.contextmanager
    def catching(self, check: str, file: str, path: Path) -> Iterator[None]:
        """Turn a failure to read ``path`` into an error of ``file``."""
        try:
            yield
        except (DataError, OSError) as failure:
            self.add_fault(Fault.of(failure, path, "error", check), file)

    def findings(self) -> list[Finding]:
        listed = Counter((each.severity, each.check, each.file) for each in self._listed)
        rest = [
            Finding(*key, None, f"has {count:,} more findings of this check, which are not listed.")
            for key, count in (self._counts - listed).items()
        ]
        return [*self._listed, *rest]

    def _add(self, finding: Finding) -> None:
        key = (finding.severity, finding.check, finding.file)
        self._counts[key] += 1
        if self._counts[key] <= LISTED_AT_MOST:
            self._listed.append(finding)


@dataclass(frozen=True)
class PairedSample:
    """A sample as its source names and labels it.

    It is at ``row`` among the records that the dataset's ``file`` holds of that split.
    """

    name: str
    split: str
    label: str
    file: str
    row: int


@dataclass(frozen=True)
class SamplePair:
    """Two samples that ``check`` found to be duplicates."""

    check: str
    first: PairedSample
    second: PairedSample
    similarity: float


@dataclass(frozen=True)
class DatasetResult:
    """One dataset's findings, and its figures as recounted from the files.

    ``pipeline`` is None for data that others wrote. ``label_counts`` has the labels as written, for
    each split of each client; with masks, the clients' rarest classes. ``skew`` is that of the
    clients' training sets, if there are clients.
    ``class_sizes`` has the training samples of each of the ``classes``, by name and true label.
    Against a baseline, ``changes`` counts each kind of change, and ``diff`` lists them in Markdown.

    ``duplicates`` counts the pairs of identical images that lie across splits, ``near_duplicates``
    the further pairs of near ones, and ``label_conflicts`` the groups of identical images whose
    labels disagree. Each is None if it was not counted. ``pairs`` has the first few of each kind.
    """

    path: Path
    format: str
    pipeline: str | None = None
    findings: Sequence[Finding] = ()
    checks: Sequence[str] = ()
    records: dict[str, int] = field(default_factory=dict)
    label_counts: Sequence[LabelCounts] = ()
    files: int = 0
    bytes: int = 0
    skew: float | None = None
    duplicates: int | None = None
    near_duplicates: int | None = None
    label_conflicts: int | None = None
    pairs: Sequence[SamplePair] = ()
    classes: int = 0
    class_sizes: dict[str, int] = field(default_factory=dict)
    changes: dict[str, int] | None = None
    diff: str | None = None

    @property
    def errors(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "warning"]

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def client_sizes(self) -> dict[int, int]:
        """The training records of each client."""
        return {
            each.client: sum(each.counts)
            for each in self.label_counts
            if each.client is not None and each.split == "train"
        }


@dataclass(frozen=True)
class Validation:
    """The result of `validate`. Under ``strict``, what would have been warnings are errors."""

    datasets: Sequence[DatasetResult]
    deep: bool = False
    strict: bool = False

    @property
    def errors(self) -> list[Finding]:
        return [each for dataset in self.datasets for each in dataset.errors]

    @property
    def warnings(self) -> list[Finding]:
        return [each for dataset in self.datasets for each in dataset.warnings]

    @property
    def ok(self) -> bool:
        return not self.errors

    def to_json(self, base: Path | None = None) -> str:
        """The result as JSON. With a ``base``, the paths of the datasets are relative to it."""
        top = {
            "format_version": FORMAT_VERSION,
            "ok": self.ok,
            "errors": len(self.errors),
            "warnings": len(self.warnings),
            "deep": self.deep,
            "strict": self.strict,
            "datasets": [_dataset_fields(each, base) for each in self.datasets],
        }
        return _text(top, "") + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, base: Path | None = None) -> "Validation":
        """Relative paths are taken to lie below ``base``."""
        try:
            top = json.loads(text)
            if top["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format_version is {top['format_version']}")
            datasets = [_dataset_of(each, base) for each in top["datasets"]]
            return cls(datasets, top["deep"], top["strict"])
        except (KeyError, RecursionError, TypeError, ValueError) as fault:
            raise DataError(
                f"is not what `shardsmith validate --json` writes ({fault}). Run that again."
            ) from None


def printable(text: str) -> str:
    """The text, with an escape for each character that XML or a terminal would not take."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shown_path(path: Path, base: Path | None) -> str:
    return Path(path if base is None else os.path.relpath(path, base)).as_posix()


def _dataset_fields(dataset: DatasetResult, base: Path | None) -> dict[str, Any]:
    fields = {each.name: getattr(dataset, each.name) for each in dataclasses.fields(dataset)}
    return {**fields, "path": shown_path(dataset.path, base), "ok": dataset.ok}


def _dataset_of(fields: dict[str, Any], base: Path | None) -> DatasetResult:
    names = [each.name for each in dataclasses.fields(DatasetResult)]
    values = {name: fields[name] for name in names if name in fields}
    values["path"] = Path(os.path.normpath(Path(base or "", values["path"])))
    values["findings"] = [Finding(**each) for each in values["findings"]]
    values["label_counts"] = [LabelCounts(**each) for each in values["label_counts"]]
    values["pairs"] = [
        SamplePair(**each | {side: PairedSample(**each[side]) for side in ("first", "second")})
        for each in values.get("pairs", ())
    ]
    return DatasetResult(**values)


def _text(value: Any, indent: str) -> str:
    """Indented, but with one line for each finding and for each client's counts."""
    inner = f"{indent}  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(key)}: {_text(each, inner)}" for key, each in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and value and not isinstance(value[0], str):
        return "[\n" + ",\n".join(inner + _text(each, inner) for each in value) + f"\n{indent}]"
    return json.dumps(
        value, default=lambda row: {f.name: getattr(row, f.name) for f in dataclasses.fields(row)}
    )
