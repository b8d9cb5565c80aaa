"""shardsmith plot PATH --out FILE"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from shardsmith.checks.params import ReadingParams
from shardsmith.cli.flags import add_examples, add_flags, take
from shardsmith.core.errors import UsageError
from shardsmith.core.params import REQUIRED, Params, option, options_of
from shardsmith.core.progress import counted
from shardsmith.report.plot import plot


@dataclass(frozen=True, kw_only=True)
class _Figure(Params):
    out: Path = option(
        REQUIRED, "a .svg, .pdf or .png figure, or a .csv of the counts", metavar="FILE"
    )


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.usage = "%(prog)s PATH [PATH ...] --out FILE"
    add_examples(parser, "out --out split.pdf", "sweep/*_seed0 --out alphas.svg")
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a dataset, a sweep, or one of its combinations"
    )
    add_flags(parser, "the figure", options_of(_Figure))
    add_flags(parser, "for data that others wrote", options_of(ReadingParams))


def run(command: str, arguments: argparse.Namespace) -> int:
    options = vars(arguments)
    if "out" not in options:
        raise UsageError("--out is missing. Run: shardsmith plot PATH --out FILE")
    figure = take(_Figure, options)
    count = plot(options.pop("paths"), figure.out, **options)
    print(f"{figure.out}: {counted(count, 'partition')}.")
    return 0
