"""Decide the place of every sample, from the saved index alone."""

from shardsmith.cli.repository import run_stage
from shardsmith.pipelines.dividing import divide
from shardsmith.repository.artifacts import load_index, write_file
from shardsmith.repository.scan import require_scanned_params
from shardsmith.repository.variants import Variant
from shardsmith.sidecars.partition import encode


def main(variant: Variant) -> None:
    require_scanned_params(variant)
    index = load_index(variant.work, variant.params.source)

    partition = divide(variant.params, index)

    write_file(variant.work / "partition.json", encode(partition))


if __name__ == "__main__":
    run_stage(main, "split")
