"""Save the identity of every picture, by ascending key."""

from shardsmith.pipelines.face import IndexParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.save_index(variant, "label_index", IndexParams)


if __name__ == "__main__":
    run_stage(main, "face")
