"""Write the workers' pickles."""

from stages.support import steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    steps.write(variant, "cifar_pickles")


if __name__ == "__main__":
    run_stage(main, "cifar")
