"""Write the records of the chosen classes."""

from stages.support import artifacts, steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    classes = artifacts.read_json(variant.work / "classes.json")
    steps.write(variant, "imagenet_subset", classes)


if __name__ == "__main__":
    run_stage(main, "imagenet")
