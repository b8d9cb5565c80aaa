"""Save the label of every record, and the names of the classes."""

from shardsmith.pipelines.imagenet import IndexParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.save_index(variant, "imagenet_index", IndexParams)


if __name__ == "__main__":
    run_stage(main, "imagenet")
