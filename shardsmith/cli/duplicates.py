"""shardsmith duplicates PATH --out FILE.csv"""

import argparse
from collections.abc import Sequence

from shardsmith.checks.duplicates import Duplicate, ListingParams, csv_text, duplicates
from shardsmith.cli.flags import add_examples, add_flags
from shardsmith.cli.validate import add_check_flags
from shardsmith.core.params import options_of
from shardsmith.core.progress import counted
from shardsmith.core.runtime import Runtime


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.usage = "%(prog)s PATH [--out FILE] [flags]"
    add_examples(parser, "photos --out duplicates.csv", "out --min-similarity 1")
    parser.add_argument("path", metavar="PATH", help="a source or a dataset")
    parser.add_argument("--out", metavar="FILE", help="save the CSV here instead of printing it")
    add_check_flags(parser, ListingParams)
    add_flags(parser, "how to run", options_of(Runtime))


def run(command: str, arguments: argparse.Namespace) -> int:
    pairs = duplicates(**vars(arguments))
    if arguments.out is None:
        print(csv_text(pairs).encode(errors="backslashreplace").decode(), end="")
    else:
        print(f"{arguments.out}: {_summary(pairs)}")
    return 0


def _summary(pairs: Sequence[Duplicate]) -> str:
    if not pairs:
        return "no duplicates."
    identical = sum(each.similarity == 1 for each in pairs)
    across = sum(each.first_split != each.second_split for each in pairs)
    relabelled = sum(each.first_label != each.second_label for each in pairs)
    return (
        f"{counted(len(pairs), 'pair')}: {identical:,} identical, {len(pairs) - identical:,} near; "
        f"{across:,} across splits, {relabelled:,} with two labels."
    )
