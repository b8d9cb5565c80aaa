"""The settings of a run, its folders, and the processes that it starts."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.harness.results import BenchError, Cost
from shardsmith.core.runtime import usable_cpus

CHECKOUT = Path(__file__).resolve().parents[2]
CORES = usable_cpus()
ROLES = ("shardsmith", "release", "baseline", "peer", "floor")

Command = Sequence[str | Path | int]

# No tool may spend its time, or tell anyone anything, over the network.
_OFFLINE = {
    "DVC_NO_ANALYTICS": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "HF_HUB_OFFLINE": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
}
_NOT_INHERITED = ("PYTHONDONTWRITEBYTECODE", "SHARDSMITH_SCHEDULER", "SHARDSMITH_WORKERS")


@dataclass(frozen=True)
class Bench:
    """``data`` keeps the sources between runs; ``scratch`` is emptied after every case."""

    data: Path
    scratch: Path
    photos: Path | None
    scale: float
    repeats: int
    roles: frozenset[str]

    @property
    def cache(self) -> Path:
        return self.scratch / "cache"

    def scaled(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    def run(self, command: Command, cwd: Path = CHECKOUT, status: int = 0) -> str:
        """The standard output of a command, which must end with this status."""
        temporary = self.scratch / "tmp"
        temporary.mkdir(parents=True, exist_ok=True)
        inherited = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
        own = {
            "PYTHONPATH": str(cwd),
            "SHARDSMITH_CACHE": str(self.cache),
            "TMPDIR": str(temporary),
            "DVC_SITE_CACHE_DIR": str(self.scratch / "dvc-site"),
        }
        words = [str(word) for word in command]
        done = subprocess.run(
            words,
            cwd=cwd,
            env=inherited | _OFFLINE | own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != status:
            said = (done.stdout[-1000:] + done.stderr[-2000:]).strip()
            raise BenchError(f"{' '.join(words)} ended with {done.returncode}:\n{said}")
        return done.stdout

    def measure(self, command: Command, cwd: Path = CHECKOUT) -> Cost:
        report = self.scratch / "cost.json"
        launcher = Path(__file__).with_name("launch.py")
        self.run([sys.executable, "-I", "-S", launcher, report, *command], cwd)
        return Cost(**json.loads(report.read_text()))


def installed(program: str) -> Path:
    """A command of the environment that runs the benchmark."""
    return Path(sys.executable).with_name(program)


def shardsmith(*arguments: str | Path | int) -> Command:
    return [installed("shardsmith"), *arguments]


@cache
def python_of(environment: str) -> str:
    """The interpreter of a framework's or peer's environment, installed now if need be."""
    (lock_file,) = CHECKOUT.glob(f"requirements/*/{environment}.txt")
    command = [sys.executable, f"{CHECKOUT}/scripts/environment.py", environment, str(lock_file)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"The {environment} environment does not install here.")
    return done.stdout.strip()


def pinned(environment: str, package: str) -> str:
    """A package's name and its version in an environment's lock file."""
    (lock_file,) = CHECKOUT.glob(f"requirements/*/{environment}.txt")
    pins = lock_file.read_text().split()
    return next(pin for pin in pins if pin.startswith(f"{package}==")).replace("==", " ")
