"""After `dvc repro`: say what was built, and where."""

import sys

from shardsmith.build.engine.summary import DatasetSummary
from shardsmith.cli.console import exit_status_of
from shardsmith.formats.manifest import read_manifest
from stages.support import layout
from stages.support.variant import all_variants


def main() -> None:
    folders = [folder for variant in all_variants() for folder in variant.datasets]
    print("\nBuilt and validated:")
    for folder in folders:
        print(f"  {DatasetSummary.of(folder, read_manifest(folder))}")
    print(f"\nOpen {layout.REPORT} to look at it.")


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
