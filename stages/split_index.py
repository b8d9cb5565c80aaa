"""Save the label of every sample, and the metadata columns that the partition names."""

from shardsmith.pipelines.dividing import IndexParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.save_index(variant, "split_index", IndexParams)


if __name__ == "__main__":
    run_stage(main, "split")
