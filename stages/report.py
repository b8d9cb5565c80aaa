"""Write one page about every dataset, from what the validate stages found."""

import sys
from pathlib import Path

from shardsmith.checks.findings import Validation
from shardsmith.cli.console import exit_status_of
from shardsmith.report.page import write_report
from stages.support import artifacts, layout
from stages.support.variant import all_variants


def main() -> None:
    texts = [artifacts.read_file(each.work / "validation.json") for each in all_variants()]
    datasets = [each for text in texts for each in Validation.from_json(text, Path()).datasets]
    write_report(Validation(datasets), layout.REPORT, base=layout.SHARDS)


if __name__ == "__main__":
    sys.exit(exit_status_of(main))
