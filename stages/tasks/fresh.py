"""Fail if dvc.lock does not describe this code, these parameters and these files.

`dvc status` alone cannot say: the scans are always changed, since only they look at the sources.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from shardsmith.cli.console import exit_status_of
from shardsmith.core.errors import DataError, bullets


def main() -> None:
    status = subprocess.run(
        [sys.executable, "-m", "dvc", "status", "--json"], stdout=subprocess.PIPE, check=False
    )
    if status.returncode:
        raise DataError("`dvc status` failed. Its message is above.")
    if changes := list(_changes(json.loads(status.stdout))):
        raise DataError(
            "dvc.lock is stale. Where the sources are, run `make shards` and `dvc push`, "
            f"then commit dvc.lock and reports/.{bullets(changes)}"
        )
    print("dvc.lock matches the code, the parameters and the files.")


def _changes(status: dict[str, list[Any]]) -> Iterator[str]:
    for stage, changes in status.items():
        for change in changes:
            if isinstance(change, dict):
                yield from (f"{stage}: {kind}: {', '.join(change[kind])}" for kind in change)
            elif change != "always changed":
                yield f"{stage}: {change}"


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
