"""Choose the identities, from the label index alone."""

from shardsmith.pipelines.face import SelectionParams, choose
from stages.support import artifacts, steps
from stages.support.variant import Variant, run_stage


def main(variant: Variant) -> None:
    params = steps.params_of(variant, "select_ids", SelectionParams)
    identities = choose(params, steps.load_index(variant))
    artifacts.write_json(variant.work / "identities.json", identities)


if __name__ == "__main__":
    run_stage(main, "face")
