"""Where checks write their findings."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shardsmith.checks.findings import Finding, Severity
from shardsmith.core.arrays import Ints
from shardsmith.core.errors import DataError

# For one check of one file. A wrong index may be wrong on each of millions of lines.
LISTED_AT_MOST = 100


class Ledger:
    """Lists findings up to a limit for each file and check, and counts the rest."""

    def __init__(self) -> None:
        self._listed: list[Finding] = []
        self._counts: Counter[tuple[Severity, str, str]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._listed)

    def add(self, finding: Finding) -> None:
        key = (finding.severity, finding.check, finding.file)
        self._counts[key] += 1
        if self._counts[key] <= LISTED_AT_MOST:
            self._listed.append(finding)

    def merge(self, other: "Ledger") -> None:
        self._listed += other._listed
        self._counts.update(other._counts)

    def extend(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.add(finding)

    def error(self, check: str, file: str, message: str, position: str | None = None) -> None:
        self.add(Finding("error", check, file, position, message))

    def warning(self, check: str, file: str, message: str, position: str | None = None) -> None:
        self.add(Finding("warning", check, file, position, message))

    def errors(
        self, check: str, file: str, rows: Ints, describe: Callable[[int], tuple[str, str]]
    ) -> None:
        """An error for each of ``rows``. ``describe`` gives the position and the message."""
        for row in rows[:LISTED_AT_MOST].tolist():
            position, message = describe(row)
            self.error(check, file, message, position)
        if len(rows) > LISTED_AT_MOST:
            self._counts["error", check, file] += len(rows) - LISTED_AT_MOST

    @contextlib.contextmanager
    def catching(self, check: str, file: str, path: Path) -> Iterator[None]:
        """Turn a fault in reading ``path`` into an error, whether or not it names that path."""
        try:
            yield
        except DataError as fault:
            named = re.match(rf"{re.escape(str(path))}(?:, ([^:]*))?: (.*)", str(fault), re.DOTALL)
            self.error(check, file, *((named[2], named[1]) if named else (str(fault), None)))
        except OSError as fault:
            self.error(check, file, f"cannot be read ({fault.strerror}). Mend or restore it.")

    def findings(self) -> list[Finding]:
        listed = Counter((each.severity, each.check, each.file) for each in self._listed)
        rest = [
            Finding(*key, None, f"has {count:,} more findings of this check, which are not listed.")
            for key, count in (self._counts - listed).items()
        ]
        return [*self._listed, *rest]
