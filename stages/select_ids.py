"""Choose the identities, from the saved label index alone."""

from shardsmith.cli.repository import run_stage
from shardsmith.pipelines.face import choose
from shardsmith.repository.artifacts import load_index, write_json
from shardsmith.repository.scan import require_scanned_params
from shardsmith.repository.variants import Variant


def main(variant: Variant) -> None:
    require_scanned_params(variant)
    index = load_index(variant.work, variant.params.source)

    identities = choose(variant.params, index)

    write_json(variant.work / "identities.json", identities)


if __name__ == "__main__":
    run_stage(main, "face")
