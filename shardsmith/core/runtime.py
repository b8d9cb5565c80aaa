"""How a command runs. Nothing here changes a byte of output."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardsmith.core.coerce import ByteCount
from shardsmith.core.errors import UsageError
from shardsmith.core.params import P, Params, at_least, between, option, options_of

_ENVIRONMENT = {"workers": "SHARDSMITH_WORKERS", "scheduler": "SHARDSMITH_SCHEDULER"}


@dataclass(frozen=True, kw_only=True)
class Runtime(Params):
    """Where work runs, and how much it says."""

    workers: int | None = option(
        None,
        "worker processes (default: SHARDSMITH_WORKERS, else the CPUs that this process may use)",
        between(1, 4096),
        recorded="local",
    )
    scheduler: str | None = option(
        None,
        "run on this Dask cluster, whose workers share the file system "
        "(default: SHARDSMITH_SCHEDULER)",
        recorded="local",
        metavar="ADDRESS",
    )
    quiet: bool = option(False, "show no progress", recorded="local")

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name, variable in _ENVIRONMENT.items():
            if name not in given and (value := os.environ.get(variable)):
                given = {**given, name: _from_environment(variable, name, value)}
        return given


def _from_environment(variable: str, name: str, value: str) -> Any:
    alone: dict[str, Any] = {name: value}
    try:
        return getattr(Runtime(**alone), name)
    except UsageError as error:
        raise UsageError(f"{variable}: {error}") from None


@dataclass(frozen=True, kw_only=True)
class BuildRuntime(Runtime):
    """`Runtime`, for a command that writes datasets."""

    dry_run: bool = option(
        False, "print the plan (files, records, bytes, free space), write nothing", recorded="local"
    )
    batch_bytes: ByteCount = option(
        ByteCount(4 * 2**20),
        "how much a worker reads at once; its memory is a small multiple of this",
        at_least(1),
        recorded="local",
        metavar="SIZE",
    )


def parse_options(params: type[P], options: Mapping[str, Any]) -> tuple[P, BuildRuntime]:
    """Divide keyword options into what to build and how to run."""
    names = {each.name for each in options_of(BuildRuntime)}
    what = {key: value for key, value in options.items() if key not in names}
    how = {key: value for key, value in options.items() if key in names}
    return params.parse(what, also_known=names), BuildRuntime.parse(how)


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs that this process may use, by affinity and by cgroup quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = [["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]]
    for folder in _own_cgroups(cgroup):
        for names in quotas:
            try:
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    cpus = min(cpus, math.ceil(int(quota) / int(period)))
            except (OSError, ValueError):  # no such controller, or a quota of "max"
                continue
    return cpus


def _own_cgroups(root: Path) -> list[Path]:
    try:
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
    except OSError:
        own = Path()
    return [root / folder for folder in (own, *own.parents)]
