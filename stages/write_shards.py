"""Write the clients and holdouts of the partition."""

from shardsmith.sidecars.partition import FILE_NAME, decode
from stages.support import artifacts, steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    path = variant.work / FILE_NAME
    steps.write(variant, "write_shards", decode(artifacts.read_file(path), str(path)))


if __name__ == "__main__":
    run_stage(main, "split")
