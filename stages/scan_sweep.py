"""Fingerprint the source and its metadata, and give each later stage its parameters."""

from shardsmith.pipelines.sweep import SweepParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(variant, {"sweep": SweepParams})


if __name__ == "__main__":
    run_stage(main, "sweep")
