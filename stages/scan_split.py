"""Fingerprint the source and its metadata, and give each later stage its parameters."""

from shardsmith.pipelines.dividing import DivisionParams, IndexParams
from shardsmith.pipelines.split import SplitParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(
        variant,
        {"split_index": IndexParams, "partition": DivisionParams, "write_shards": SplitParams},
    )


if __name__ == "__main__":
    run_stage(main, "split")
