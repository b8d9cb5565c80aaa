"""Fingerprint the RecordIO set, and give each later stage its parameters."""

from shardsmith.pipelines.face import FaceParams, IndexParams, SelectionParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(
        variant,
        {"label_index": IndexParams, "select_ids": SelectionParams, "client_split": FaceParams},
    )


if __name__ == "__main__":
    run_stage(main, "face")
