"""Pack the images and their masks."""

from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.write(variant, "tfrecord_pack")


if __name__ == "__main__":
    run_stage(main, "segmentation")
