"""Write one page about every dataset, from what the validate stages found."""

from pathlib import Path

from shardsmith.checks.findings import Validation
from shardsmith.cli.repository import run_script
from shardsmith.report.page import write_report
from shardsmith.repository import layout
from shardsmith.repository.artifacts import read_file
from shardsmith.repository.variants import all_variants


def main() -> None:
    paths = [variant.below(layout.VALIDATED) / "validation.json" for variant in all_variants()]
    validations = [Validation.from_json(read_file(path), Path()) for path in paths]
    datasets = [dataset for each in validations for dataset in each.datasets]

    write_report(Validation(datasets, deep=True), layout.REPORT, base=layout.SHARDS)


if __name__ == "__main__":
    run_script(main)
