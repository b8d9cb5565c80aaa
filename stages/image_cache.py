"""Decode the chosen classes into arrays."""

from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.write(variant, "image_cache")


if __name__ == "__main__":
    run_stage(main, "imagefolder")
