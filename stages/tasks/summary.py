"""After `dvc repro`: say what was built, and where."""

import sys

from shardsmith.cli.console import exit_status_of
from shardsmith.engine.summary import DatasetSummary
from shardsmith.sidecars.manifest import read_manifest
from stages.support import layout
from stages.support.variant import all_variants, built_folders


def main() -> None:
    variants = all_variants()
    folders = [folder for variant in variants for folder in variant.datasets]
    print("\nBuilt and validated:")
    for folder in folders:
        print(f"  {DatasetSummary.of(folder, read_manifest(folder))}")
    if left := sorted(set(built_folders(layout.SHARDS)) - {variant.out for variant in variants}):
        print("\nNo longer in params.yaml (`make clean shards` removes them):")
        print(*(f"  {folder}" for folder in left), sep="\n")
    print(f"\nOpen {layout.REPORT} to look at it.")


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
