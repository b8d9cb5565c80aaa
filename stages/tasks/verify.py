"""Build every variant again from its source, with nothing cached, and compare every byte."""

import filecmp
import os
import sys
import tempfile
from pathlib import Path

from shardsmith.cli.console import exit_status_of
from shardsmith.core.errors import DataError, bullets
from shardsmith.core.progress import counted
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.build import Destination, build
from shardsmith.engine.target import files_below
from stages.support import layout
from stages.support.variant import Variant, all_variants


def main() -> None:
    differences = [each for variant in all_variants() for each in _verify(variant)]
    if differences:
        raise DataError(
            "the shards are not what the sources and params.yaml give. If either has changed, "
            f"run `make shards`.{bullets(differences)}"
        )


def _verify(variant: Variant) -> list[str]:
    if not variant.out.is_dir():
        return [f"{variant.out}: is missing"]
    parent = variant.below(layout.SCRATCH)
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="verify-", dir=parent) as scratch:
        os.environ["SHARDSMITH_CACHE"] = str(Path(scratch, "cache").absolute())
        rebuilt = Path(scratch, "out")
        build(variant.pipeline, variant.params, Destination(rebuilt), BuildRuntime.parse({}))
        found, expected = set(files_below(variant.out)), set(files_below(rebuilt))
        _, unequal, unread = filecmp.cmpfiles(variant.out, rebuilt, found & expected, shallow=False)
    faults = {
        "is missing": expected - found,
        "is extra": found - expected,
        "differs": unequal + unread,
    }
    differences = [f"{variant.out / n}: {what}" for what in faults for n in sorted(faults[what])]
    print(
        f"{variant.out}: {counted(len(expected), 'file')}, {len(differences) or 'none'} different"
    )
    return differences


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
