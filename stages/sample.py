"""Generate the sample sources that params.yaml names."""

import sys

from shardsmith.cli.console import exit_status_of
from shardsmith.sample.generate import write_sample
from shardsmith.storage.fresh import fresh_folder
from stages.support import layout


def main() -> None:
    layout.require_no_links(layout.SAMPLE)
    with fresh_folder(layout.SAMPLE) as draft:
        write_sample(draft)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
