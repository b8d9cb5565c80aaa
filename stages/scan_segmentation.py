"""Fingerprint the images and masks, and give each later stage its parameters."""

from shardsmith.pipelines.segmentation import SegmentationParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(variant, {"tfrecord_pack": SegmentationParams})


if __name__ == "__main__":
    run_stage(main, "segmentation")
