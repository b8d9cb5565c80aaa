"""The `shardsmith` command. It imports only the command that is run, so that it starts at once."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from shardsmith.cli.console import exit_status_of
from shardsmith.core.errors import UsageError, did_you_mean

# Each module has `add_arguments(parser, command)` and `run(command, arguments) -> exit status`.
COMMANDS = {
    "face": ("build", "split the identities of a RecordIO face set over clients"),
    "cifar": ("build", "split CIFAR among workers, as pickles"),
    "imagenet": ("build", "cut a class subset out of ImageNet's TFRecords"),
    "imagefolder": ("build", "decode a class subset of an ImageFolder tree into arrays"),
    "segmentation": ("build", "pack images and masks into TFRecords"),
    "split": ("build", "partition any source by any scheme, into any format"),
    "sweep": ("build", "write a partition for each combination of alpha, seed and clients"),
    "validate": ("validate", "check that datasets are sound"),
    "inspect": ("inspect", "say what a dataset holds"),
    "report": ("report", "write an HTML page about datasets"),
    "sample": ("sample", "write small sample sources, in the real formats"),
    "init": ("init", "make a new data repository, in which `make shards` runs"),
    "cache": ("cache", "show or clear the private cache of hashes and indexes"),
}

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    # shardsmith does no linear algebra, and starting OpenBLAS's threads takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if argv is not None:
        return exit_status_of(lambda: _run(list(argv)))
    # The process is this command's alone. Seeking garbage among the modules, as they load and
    # again as it ends, would take a tenth of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = exit_status_of(lambda: _run(sys.argv[1:]))
    gc.freeze()
    return status


def parser_of(command: str) -> argparse.ArgumentParser:
    module, summary = COMMANDS[command]
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = argparse.ArgumentParser(
        f"shardsmith {command}", description=description, allow_abbrev=False
    )
    importlib.import_module(f"shardsmith.cli.{module}").add_arguments(parser, command)
    return parser


def _run(argv: list[str]) -> int:
    if len(argv) > 1 and argv[0] == "help":
        argv = [argv[1], "--help"]
    command = argv[0] if argv else ""
    if command in ("", "-h", "--help", "help"):
        print(_overview(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else UsageError.exit_status
    if command in ("-V", "--version"):
        print(f"shardsmith {_version()}")
        return 0
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS) or " `shardsmith --help` lists them."
        raise UsageError(f"there is no command {command}.{hint}")
    parser = parser_of(command)
    arguments, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        raise _unknown(parser, unknown)
    module = importlib.import_module(f"shardsmith.cli.{COMMANDS[command][0]}")
    status: int = module.run(command, arguments)
    return status


def _unknown(parser: argparse.ArgumentParser, words: list[str]) -> UsageError:
    flag = next((word.partition("=")[0] for word in words if word.startswith("-")), None)
    if flag is None:
        return UsageError(
            f"{words[0]} is one argument too many. Quote a path that has spaces, and join a list "
            "with commas."
        )
    flags = [word.strip("[],") for word in parser.format_help().split() if word.startswith("--")]
    hint = did_you_mean(flag, flags) or f" `{parser.prog} --help` lists them."
    return UsageError(f"there is no flag {flag}.{hint}")


def _overview() -> str:
    lines = [f"  {command:<14}{summary}" for command, (_, summary) in COMMANDS.items()]
    return "\n".join(
        [
            "usage: shardsmith COMMAND [ARGUMENTS]\n",
            "Reproducible training shards from vision datasets.\n",
            "commands:",
            *lines,
            "\n`shardsmith COMMAND --help` describes one. `--version` names this release.",
        ]
    )


def _version() -> str:
    from importlib import metadata

    try:
        return metadata.version("shardsmith")
    except metadata.PackageNotFoundError:
        return "(not installed)"
