"""What a case finds."""

import statistics
from dataclasses import dataclass, field

MB = 10**6


class BenchError(Exception):
    """A side did not run, or its output is wrong."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BenchError(otherwise)


@dataclass(frozen=True)
class Cost:
    """One run. What was timed inside a process has only seconds."""

    seconds: float
    cpu_seconds: float | None = None
    peak_bytes: int | None = None
    read_bytes: int | None = None
    disk_bytes: int | None = None


@dataclass(frozen=True)
class Figure:
    """A number that follows from the runs. ``met`` is None where there is no target."""

    name: str
    value: float
    unit: str
    target: str = ""
    met: bool | None = None


@dataclass
class Result:
    """One table of runs, by side, and what follows from it."""

    title: str
    runs: dict[str, list[Cost]] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def median(self, side: str, measure: str = "seconds") -> float:
        return float(statistics.median(getattr(run, measure) for run in self.runs[side]))

    def peak(self, side: str) -> int:
        return max(run.peak_bytes or 0 for run in self.runs[side])

    def ran(self, *sides: str) -> bool:
        return all(side in self.runs for side in sides)

    def add(
        self,
        name: str,
        value: float,
        unit: str,
        *,
        least: float | None = None,
        most: float | None = None,
    ) -> None:
        if least is not None:
            self.figures.append(Figure(name, value, unit, f"at least {least:g}", value >= least))
        elif most is not None:
            self.figures.append(Figure(name, value, unit, f"at most {most:g}", value <= most))
        else:
            self.figures.append(Figure(name, value, unit))

    def ratio(
        self, top: str, bottom: str, *, least: float | None = None, most: float | None = None
    ) -> None:
        """Add the ratio of two sides' times, if both ran."""
        if self.ran(top, bottom):
            value = self.median(top) / self.median(bottom)
            self.add(f"{top} / {bottom}", value, "times", least=least, most=most)
