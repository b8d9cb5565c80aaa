"""Before `dvc repro`: refuse what DVC would trip over late, or explain badly."""

import contextlib
import sys

from shardsmith.cli.console import exit_status_of
from shardsmith.core.errors import UsageError
from shardsmith.core.runtime import BuildRuntime
from stages.support import layout
from stages.support.variant import all_variants, built_folders


def main() -> None:
    BuildRuntime.parse({})
    variants = all_variants()
    if not variants:
        raise UsageError(f"{layout.PARAMS}: every pipeline is turned off. Add a variant.")
    outs = [folder for each in variants for folder in (each.work, each.out)]
    layout.require_no_links(layout.SAMPLE, *outs)
    # DVC forgets a variant that is removed, but would leave its metrics in git.
    current = {each.below(layout.REPORTS) for each in variants}
    for folder in set(built_folders(layout.REPORTS)) - current:
        for name in ("metrics.json", "clients.csv"):
            (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            folder.rmdir()


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
