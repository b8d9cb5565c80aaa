"""shardsmith validate PATH..."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from shardsmith.checks.findings import Validation
from shardsmith.checks.params import ReadingParams, ValidateParams
from shardsmith.checks.summary import junit_text, markdown_text, summary_text
from shardsmith.checks.validate import validate
from shardsmith.cli.flags import add_examples, add_flags, take
from shardsmith.core.errors import UsageError
from shardsmith.core.params import Params, option, options_of
from shardsmith.core.runtime import Runtime
from shardsmith.core.saving import save_file
from shardsmith.engine.target import require_own_file
from shardsmith.sidecars.manifest import MANIFEST

# What each output has near its start. A slip such as `--json train.rec val.rec` must lose nothing.
_MARKS = {"json": b'"strict": ', "junit": b'"shardsmith validate"', "markdown": b"\n\n### `"}


@dataclass(frozen=True, kw_only=True)
class _Rules(Params):
    expect: Path | None = option(
        None, "fail unless the data keeps these rules, such as min_per_class", metavar="FILE.yaml"
    )
    baseline: Path | None = option(
        None, "compare with this earlier dataset, or its pin file", metavar="OLD"
    )


@dataclass(frozen=True, kw_only=True)
class _Outputs(Params):
    json: Path | None = option(None, "write the findings and the figures here", metavar="FILE")
    junit: Path | None = option(None, "write the findings here, as JUnit XML", metavar="FILE")
    markdown: Path | None = option(None, "write a summary here, for a CI job", metavar="FILE")

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.json, self.junit, self.markdown) if path]

    def check_together(self) -> None:
        for name, mark in _MARKS.items():
            if path := getattr(self, name):
                require_own_file(path, f"earlier result of --{name}", mark)
        for path in self.files:
            if self.files.count(path) > 1:
                raise UsageError(f"{path}: is given for two outputs. Name two files.")


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.usage = "%(prog)s PATH... [flags]"
    add_examples(parser, "out --source photos", "out --quick --strict --junit junit.xml")
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a dataset, or a folder above some"
    )
    add_check_flags(parser, ValidateParams)
    add_flags(parser, "your own rules", options_of(_Rules))
    add_flags(parser, "for CI", options_of(_Outputs))
    add_flags(parser, "how to run", options_of(Runtime))


def add_check_flags(parser: argparse.ArgumentParser, params: type[ReadingParams]) -> None:
    """Add the flags of a command that reads any data: its own first, since few need the others."""
    reading = options_of(ReadingParams)
    add_flags(parser, "what to check", (each for each in options_of(params) if each not in reading))
    add_flags(parser, "for data that others wrote", reading)


def run(command: str, arguments: argparse.Namespace) -> int:
    options = vars(arguments)
    outputs, rules = take(_Outputs, options), take(_Rules, options)
    validation = validate(*options.pop("paths"), **vars(rules), **options)
    print(summary_text(validation))
    if outputs.json:
        _write(outputs.json, validation.to_json(), validation)
    if outputs.junit:
        _write(outputs.junit, junit_text(validation), validation)
    if outputs.markdown:
        _write(outputs.markdown, markdown_text(validation), validation)
    return 0 if validation.ok else 1


def _write(path: Path, text: str, validation: Validation) -> None:
    for folder in (dataset.path for dataset in validation.datasets):
        if path.resolve().is_relative_to(folder.resolve()) and (folder / MANIFEST).exists():
            raise UsageError(f"{path}: would be a stray file in {folder}. Name one outside it.")
    save_file(path, text)
