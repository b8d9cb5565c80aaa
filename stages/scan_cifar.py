"""Fingerprint CIFAR, after any download, and give each later stage its parameters."""

from shardsmith.pipelines.cifar import CifarParams
from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.scan(variant, {"cifar_pickles": CifarParams})


if __name__ == "__main__":
    run_stage(main, "cifar")
