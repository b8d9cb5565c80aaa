"""Write a partition for each combination."""

from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.write(variant, "sweep")


if __name__ == "__main__":
    run_stage(main, "sweep")
