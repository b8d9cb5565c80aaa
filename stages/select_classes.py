"""Choose the classes, from the label index alone."""

from shardsmith.pipelines.imagenet import SelectionParams, choose
from stages.support import artifacts, steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    params = steps.params_of(variant, "select_classes", SelectionParams)
    classes = choose(params, steps.load_index(variant))
    artifacts.write_json(variant.work / "classes.json", classes)


if __name__ == "__main__":
    run_stage(main, "imagenet")
