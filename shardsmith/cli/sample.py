"""shardsmith sample DIR"""

import argparse
from pathlib import Path

from shardsmith.core.saving import fresh_folder
from shardsmith.sample.generate import write_sample


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a folder that is new or empty")


def run(command: str, arguments: argparse.Namespace) -> int:
    folder = arguments.folder.expanduser()
    with fresh_folder(folder) as draft:
        write_sample(draft)
    print(f"{folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
    return 0
