"""Fail if a file holds tests that no make target would run.

The Makefile says how pytest is called, and pytest says which files each call collects. No test
module is imported, so the suites that need a framework are covered too.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

TARGETS = ("test", "acceptance", "conformance")
_DEFINES_TESTS = re.compile(r"^(?:(?:async )?def test|class Test)", re.M)


class _Unread(pytest.Module):
    def collect(self) -> list[pytest.Item]:
        return []


class _Recorder:
    def __init__(self) -> None:
        self.files: set[Path] = set()

    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> _Unread:
        self.files.add(module_path.resolve())
        return _Unread.from_parent(parent, path=module_path)


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def collected() -> set[Path]:
    recorder = _Recorder()
    for call in re.findall(r"-m pytest\b(.*)", _output("make", "--dry-run", *TARGETS)):
        arguments = [*shlex.split(call), "--collect-only", "--noconftest"]
        with contextlib.redirect_stdout(io.StringIO()):
            pytest.main(arguments, plugins=[recorder])
    return recorder.files


def main() -> int:
    listed = _output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.py")
    files = [Path(name) for name in listed.split("\0") if Path(name).is_file()]
    run = collected()
    missed = [
        path
        for path in files
        if _DEFINES_TESTS.search(path.read_text(encoding="utf-8")) and path.resolve() not in run
    ]
    for path in missed:
        print(f"{path}: holds tests that `make {' '.join(TARGETS)}` never runs.", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
