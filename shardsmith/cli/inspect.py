"""shardsmith inspect PATH"""

import argparse
import dataclasses
import json
import statistics

from shardsmith.checks.findings import printable
from shardsmith.checks.inspect import Description, InspectParams, inspect
from shardsmith.cli.flags import add_examples, add_flags
from shardsmith.core.errors import inline
from shardsmith.core.params import options_of
from shardsmith.core.progress import counted, human_bytes, shown_splits
from shardsmith.core.runtime import Runtime


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.usage = "%(prog)s PATH [flags]"
    add_examples(parser, "photos", "out --extract 8 look")
    parser.add_argument("path", metavar="PATH", help="a source, a dataset, or a folder above some")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--extract", nargs=2, metavar=("N", "DIR"), help="save N evenly spaced images to DIR"
    )
    add_flags(parser, "for data that others wrote", options_of(InspectParams))
    add_flags(parser, "how to run", options_of(Runtime))


def run(command: str, arguments: argparse.Namespace) -> int:
    options = vars(arguments)
    as_json = options.pop("json")
    described = inspect(options.pop("path"), **options)
    if as_json:
        datasets = list(map(dataclasses.asdict, described))
        print(json.dumps({"format_version": 1, "datasets": datasets}, indent=2, default=str))
    else:
        print("\n\n".join(map(_text, described)))
    return 0


def _text(found: Description) -> str:
    sizes = [f"{size} ({count:,})" for size, count in found.picture_sizes.items()]
    measured = counted(sum(found.picture_sizes.values()), "image")
    splits = shown_splits(found.records, found.client_tests)
    skew = "" if found.skew is None else f", with a label skew of {found.skew:g}"
    rows = {
        "format": found.format + (f", written by {found.pipeline}" if found.pipeline else ""),
        "layout": ", ".join(f"{key} {value}" for key, value in found.layout.items()),
        "records": ", ".join(f"{count:,} {split}" for split, count in splits.items()),
        "clients": found.clients and f"{found.clients:,}{skew}",
        "classes": found.classes and f"{found.classes:,}",
        "labels": _labels(found),
        "names": inline(list(found.class_names.values()), 6),
        "sizes": sizes and f"{inline(sizes, 4)}, among {measured} measured",
        "bytes": human_bytes(found.bytes),
        "ignored": found.ignored and counted(found.ignored, "file"),
        "saved": found.extracted
        and f"{counted(len(found.extracted), 'file')} in {found.extracted[0].parent}",
    }
    lines = [str(found.path), *(f"  {name:<9}{text}" for name, text in rows.items() if text)]
    return "\n".join(map(printable, lines))


def _labels(found: Description) -> str:
    if not (counts := list(found.labels.values())):
        return ""
    each = f"{counted(max(counts), 'record')} each"
    if min(counts) < max(counts):
        each = f"{min(counts):,} to {each} (median {statistics.median(counts):,g})"
    return f"{min(found.labels)} to {max(found.labels)}, with {each}"
