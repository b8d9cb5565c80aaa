"""Write one page about every dataset, and then fail if an expectation is broken.

This stage is the last, so a broken one keeps no variant from being built and looked at.
"""

from shardsmith.cli.repository import run_script
from shardsmith.report.page import write_report
from shardsmith.repository import layout
from shardsmith.repository.publish import recorded_validation, require_expectations


def main() -> None:
    validation = recorded_validation()
    write_report(validation, layout.REPORT, base=layout.SHARDS)
    require_expectations(validation)


if __name__ == "__main__":
    run_script(main)
