"""Decide the place of every sample, from the label index alone."""

from shardsmith.pipelines.dividing import DivisionParams, divide
from shardsmith.sidecars.partition import FILE_NAME, encode
from stages.support import artifacts, steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    params = steps.params_of(variant, "partition", DivisionParams)
    partition = divide(params, steps.load_index(variant))
    artifacts.write_file(variant.work / FILE_NAME, encode(partition))


if __name__ == "__main__":
    run_stage(main, "split")
