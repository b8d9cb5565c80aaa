"""Results as Markdown, and the machine that they come from."""

import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness.bench import CORES
from benchmarks.harness.results import MB, Figure, Result

METHOD = """\
Times are medians of whole processes, run in turn. Before each, and untimed, its output is deleted,
the private cache emptied, the disk synced and the source read, unless the case says otherwise.
Free memory is touched too, since a virtual machine may have handed it back to its host.
shardsmith and the floors sync what they write; the baselines and peers do not.
Peak memory is that of the largest single process in any run (ru_maxrss from wait4, so it counts
mapped file pages, and workers that were waited for). "Read" is the bytes that read calls returned
(rchar in /proc/PID/io, so imports and pipes, but not mapped pages); "from disk" is ru_inblock."""

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def hardware(data: Path) -> dict[str, str | int]:
    mounts = [line.split()[1:3] for line in Path("/proc/mounts").read_text().splitlines()]
    _, file_system = max(
        (mount for mount in reversed(mounts) if data.is_relative_to(mount[0])),
        key=lambda mount: len(mount[0]),
    )
    return {
        "processor": _field("/proc/cpuinfo", "model name") or platform.machine(),
        "cores": CORES,
        "memory": f"{int(_field('/proc/meminfo', 'MemTotal').split()[0]) / 2**20:.0f} GiB",
        "file system": file_system,
        "system": f"{platform.system()} {platform.release()}",
        "Python": platform.python_version(),
        **{package: version(package) for package in ("shardsmith", "numpy", "pillow")},
    }


def _field(path: str, name: str) -> str:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == name), "")


def markdown(result: Result) -> str:
    head = ("side", "seconds", "range", "CPU seconds", "peak MB", "read MB", "from disk MB")
    rows = [_row(result, side) for side in result.runs]
    width = max((sum(map(bool, row)) for row in rows), default=0)
    parts = [
        f"### {result.title}",
        _table(head[:width], [row[:width] for row in rows]),
        _table(("figure", "value", "target", "verdict"), map(_figure, result.figures)),
        *result.notes,
        *(f"Checked: {check}." for check in result.checked),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def summary(results: dict[str, list[Result]]) -> str:
    """Every target of every case."""
    rows = [
        (f"{case}: {name}", *rest)
        for case, tables in results.items()
        for result in tables
        for name, *rest in (_figure(each) for each in result.figures if each.target)
    ]
    return "### Targets\n\n" + _table(("figure", "value", "target", "verdict"), rows)


def _row(result: Result, side: str) -> list[str]:
    times = [run.seconds for run in result.runs[side]]
    row = [side, _number(result.median(side)), f"{_number(min(times))} to {_number(max(times))}"]
    if not result.peak(side):
        return row
    megabytes = (result.peak(side), *(result.median(side, m) for m in ("read_bytes", "disk_bytes")))
    return [
        *row,
        _number(result.median(side, "cpu_seconds")),
        *(f"{n / MB:,.0f}" for n in megabytes),
    ]


def _figure(figure: Figure) -> tuple[str, ...]:
    value = f"{_number(figure.value)} {figure.unit}"
    return figure.name, value, figure.target, _VERDICTS[figure.met]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    if not (body := list(rows)):
        return ""
    rule = ["---", *["---:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))
