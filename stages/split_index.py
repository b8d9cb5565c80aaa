"""Save the name and label of every sample, and the metadata that the partition needs."""

from shardsmith.cli.repository import run_stage
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import without_warnings
from shardsmith.core.runtime import BuildRuntime
from shardsmith.pipelines.split import open_source
from shardsmith.repository.artifacts import save_index
from shardsmith.repository.scan import require_scanned_source
from shardsmith.repository.variants import Variant


def main(variant: Variant) -> None:
    with without_warnings(), Pool(BuildRuntime.parse({})) as pool:
        source = open_source(variant.params, pool)
        require_scanned_source(variant, source, pool)

    save_index(variant.work, source, with_names=True)


if __name__ == "__main__":
    run_stage(main, "split")
