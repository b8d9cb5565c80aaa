"""Fingerprint a variant's inputs, and save its parameters with every default filled in.

Later stages depend on these files, so touching or moving a source rebuilds nothing.
"""

from shardsmith.cli.repository import run_stage
from shardsmith.core.parallel import Pool
from shardsmith.core.progress import without_warnings
from shardsmith.core.runtime import BuildRuntime
from shardsmith.engine.execute import bad_items_error
from shardsmith.repository import layout, scan
from shardsmith.repository.artifacts import write_json
from shardsmith.repository.declare import require_declared_files
from shardsmith.repository.side_files import open_source
from shardsmith.repository.variants import Variant


def main(variant: Variant) -> None:
    layout.require_no_links(variant.work, variant.out)

    # The stage that writes the shards gives the warnings, once.
    with without_warnings(), Pool(BuildRuntime.parse({})) as pool:
        opened = open_source(variant, pool)
        require_declared_files(variant, opened)
        if opened.source.rejected and variant.params.on_error == "fail":
            raise bad_items_error(opened.source, opened.source.rejected)
        fingerprint = scan.fingerprint_of(opened, pool)

    write_json(variant.work / scan.FINGERPRINT, fingerprint)
    write_json(variant.work / scan.SELECTION, scan.selection_of(variant))
    write_json(variant.work / scan.PARAMETERS, variant.params.recorded())


if __name__ == "__main__":
    run_stage(main)
