"""Fingerprint the pictures, and give each later stage its parameters."""

from shardsmith.pipelines.imagefolder import ImagefolderParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(variant, {"image_cache": ImagefolderParams})


if __name__ == "__main__":
    run_stage(main, "imagefolder")
