"""shardsmith report PATH --out FILE"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from shardsmith.checks.params import ValidateParams
from shardsmith.cli.flags import add_examples, add_flags, take
from shardsmith.cli.validate import add_check_flags
from shardsmith.core.params import Params, option, options_of
from shardsmith.core.progress import counted, human_bytes
from shardsmith.core.runtime import Runtime
from shardsmith.report.page import report


@dataclass(frozen=True, kw_only=True)
class _Page(Params):
    out: Path = option(Path("report.html"), "the page to write, outside the data", metavar="FILE")
    no_thumbnails: bool = option(False, "leave out every image, for data that may not be shown")


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.usage = "%(prog)s PATH [--out FILE] [flags]"
    add_examples(parser, "out --out report.html")
    parser.add_argument("path", metavar="PATH", help="a dataset, or a folder above some")
    add_flags(parser, "the page", options_of(_Page))
    add_check_flags(parser, ValidateParams)
    add_flags(parser, "how to run", options_of(Runtime))


def run(command: str, arguments: argparse.Namespace) -> int:
    """0 once the page is written, whatever it says: `validate` is the gate."""
    options = vars(arguments)
    page = take(_Page, options)
    found = report(options.pop("path"), page.out, no_thumbnails=page.no_thumbnails, **options)
    print(
        f"{page.out}: {human_bytes(page.out.stat().st_size)}, on "
        f"{counted(len(found.datasets), 'dataset')}. Validation "
        f"{'passed' if found.ok else 'FAILED'}, with {counted(len(found.errors), 'error')} and "
        f"{counted(len(found.warnings), 'warning')}."
    )
    return 0
