"""shardsmith pin DATASET FILE, and shardsmith diff OLD NEW"""

import argparse
from dataclasses import dataclass
from pathlib import Path

from shardsmith.checks.diff import diff, pin
from shardsmith.cli.flags import add_examples, add_flags, take
from shardsmith.core.errors import UsageError
from shardsmith.core.params import Params, option, options_of
from shardsmith.core.progress import counted
from shardsmith.core.runtime import Runtime
from shardsmith.core.saving import save_file
from shardsmith.engine.target import require_own_file


@dataclass(frozen=True, kw_only=True)
class _Outputs(Params):
    json: Path | None = option(None, "write the counts and every name here", metavar="FILE")
    markdown: Path | None = option(None, "write a summary here, as Markdown", metavar="FILE")

    def check_together(self) -> None:
        if self.json and self.markdown and self.json.resolve() == self.markdown.resolve():
            raise UsageError(f"{self.json}: is given for both json and markdown. Name two files.")


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    if command == "pin":
        parser.usage = "%(prog)s DATASET FILE [flags]"
        add_examples(parser, "out pins.json")
        parser.add_argument("dataset", metavar="DATASET", help="a dataset that shardsmith wrote")
        parser.add_argument("file", metavar="FILE", help="the pin file to write")
    else:
        parser.usage = "%(prog)s OLD NEW [flags]"
        add_examples(parser, "v1 v2", "pins.json out --markdown changes.md")
        for name in ("old", "new"):
            parser.add_argument(name, metavar=name.upper(), help="a dataset or a pin file")
        add_flags(parser, "for CI", options_of(_Outputs))
    add_flags(parser, "how to run", options_of(Runtime))


def run(command: str, arguments: argparse.Namespace) -> int:
    options = vars(arguments)
    if command == "pin":
        print(f"{arguments.file}: {counted(pin(**options), 'sample')}.")
        return 0
    outputs = take(_Outputs, options)
    for path, mark in ((outputs.json, b'"relabelled"'), (outputs.markdown, b"Samples: ")):
        if path:
            require_own_file(path, "earlier diff", mark)
    found = diff(**options)
    print(found)
    if outputs.json:
        save_file(outputs.json, found.to_json())
    if outputs.markdown:
        save_file(outputs.markdown, found.to_markdown())
    return 0
