"""The `shardsmith` command. It imports only the command that is run, so that it starts at once."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Sequence
from types import ModuleType

from shardsmith.cli.console import exit_status_of, run_as_process
from shardsmith.core.coerce import SWITCH_WORDS
from shardsmith.core.errors import UsageError, did_you_mean

# For each command, its module in this package and what it does. A module has two functions:
# `add_arguments(parser, command)`, and `run(command, arguments)`, which returns the exit status.
COMMANDS = {
    "face": ("build", "split the identities of a face set over clients"),
    "cifar": ("build", "split CIFAR among workers, as pickles"),
    "imagenet": ("build", "cut a class subset out of ImageNet's TFRecords"),
    "imagefolder": ("build", "decode a class subset of an ImageFolder tree into arrays"),
    "segmentation": ("build", "pack images and masks into shards, by client if you like"),
    "split": ("build", "partition any source by any scheme, into any format"),
    "sweep": ("build", "write a partition for each combination of schemes, parameters and seeds"),
    "validate": ("validate", "check that datasets are sound"),
    "inspect": ("inspect", "say what a dataset holds"),
    "duplicates": ("duplicates", "list the exact and near duplicates of a source or dataset"),
    "pin": ("diff", "write down where each sample of a dataset lies, for --extend"),
    "diff": ("diff", "say how two versions of a dataset differ"),
    "report": ("report", "write an HTML page about datasets"),
    "plot": ("plot", "draw which client has which classes, as a figure for a paper"),
    "sample": ("sample", "write small sample sources, in the real formats"),
    "init": ("init", "make a new data repository, in which `make shards` runs"),
    "cache": ("cache", "show or clear the private cache of hashes and indexes"),
}

# What word processors and web pages make of the two hyphens of a flag.
_TYPESET_FLAG = re.compile(r"-?[\u2010-\u2015\u2212]+-?([a-z][\w-]*)(=.*)?")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    # shardsmith does no linear algebra, and starting OpenBLAS's threads takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if argv is not None:
        return exit_status_of(lambda: _run(list(argv)))
    return run_as_process(lambda: _run(sys.argv[1:]))


def parse(command: str, words: Sequence[str]) -> argparse.Namespace:
    """The arguments that follow a command's name."""
    parser = _parsers()[1][command]
    _module_of(command).add_arguments(parser, command)
    for word in words:
        if typeset := _TYPESET_FLAG.fullmatch(word):  # it would pass for a path
            raise UsageError(f"{word} begins with a dash, not two hyphens. Type --{typeset[1]}.")
    arguments, unknown = parser.parse_known_intermixed_args(_with_switches_set(parser, words))
    if unknown:
        raise _unknown(parser, unknown)
    return arguments


def _with_switches_set(parser: argparse.ArgumentParser, words: Sequence[str]) -> list[str]:
    """A switch of `sweep` may take a list of values, but must not take a path that follows it."""
    flags = {flag for each in parser._actions if each.nargs == "?" for flag in each.option_strings}
    result = []
    for word, after in zip(words, [*words[1:], ""], strict=False):
        has_values = len(after) > 1 and set(after.lower().split(",")) <= SWITCH_WORDS.keys()
        result.append(f"{word}=true" if word in flags and not has_values else word)
    return result


def _run(argv: list[str]) -> int:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    command = argv[0] if argv else ""
    if command in ("", "-h", "--help"):
        _parsers()[0].print_help(sys.stdout if argv else sys.stderr)
        return 0 if argv else UsageError.exit_status
    if command in ("-V", "--version"):
        print(f"shardsmith {_version()}")
        return 0
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS) or " `shardsmith --help` lists them."
        raise UsageError(f"there is no command {command}.{hint}")
    status: int = _module_of(command).run(command, parse(command, argv[1:]))
    return status


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The top parser, and one for each command, as yet without its arguments."""
    top = argparse.ArgumentParser(
        "shardsmith",
        usage="%(prog)s COMMAND [ARGUMENTS]",
        description="Reproducible training shards from vision datasets.",
        epilog="`shardsmith COMMAND --help` describes one.",
    )
    top.add_argument("-V", "--version", action="store_true", help="name this release")
    commands = top.add_subparsers(title="commands", prog=top.prog, metavar="COMMAND [ARGUMENTS]")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
    return top, commands.choices


def _module_of(command: str) -> ModuleType:
    return importlib.import_module(f"shardsmith.cli.{COMMANDS[command][0]}")


def _unknown(parser: argparse.ArgumentParser, words: list[str]) -> UsageError:
    flag = next((word.partition("=")[0] for word in words if word.startswith("-")), None)
    flags = re.findall(r"--\w[\w-]*", parser.format_help())
    if flag is None:
        out = "Put --out before the file to write. " * ("--out" in flags)
        return UsageError(
            f"{words[0]} is one argument too many. {out}Quote a path that has spaces, join a list "
            "with commas, and give a switch no value."
        )
    hint = did_you_mean(flag, flags) or f" `{parser.prog} --help` lists them."
    return UsageError(f"there is no flag {flag}.{hint}")


def _version() -> str:
    from importlib import metadata

    try:
        return metadata.version("shardsmith")
    except metadata.PackageNotFoundError:
        return "(not installed)"
