"""Fingerprint the TFRecords, and give each later stage its parameters."""

from shardsmith.pipelines.imagenet import ImagenetParams, IndexParams, SelectionParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(
        variant,
        {
            "imagenet_index": IndexParams,
            "select_classes": SelectionParams,
            "imagenet_subset": ImagenetParams,
        },
    )


if __name__ == "__main__":
    run_stage(main, "imagenet")
