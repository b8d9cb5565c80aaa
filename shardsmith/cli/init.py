"""shardsmith init DIR [--upgrade]"""

import argparse
import shlex
from pathlib import Path

from shardsmith.core.coerce import coerce
from shardsmith.core.errors import DataError, bullets
from shardsmith.repository import template


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument(
        "folder", metavar="DIR", help="a new or empty folder, perhaps inside your own project"
    )
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help="bring the data repository in DIR up to this release, and keep your edits",
    )


def run(command: str, arguments: argparse.Namespace) -> int:
    folder = coerce("DIR", arguments.folder, Path)
    if not arguments.upgrade:
        project = template.create(folder)
        what = f"part of the DVC repository {project}" if project else "a new data repository"
    elif clashes := template.upgrade(folder):
        raise DataError(
            f"{folder}: is upgraded but for these files, where your edits clash with the new "
            f"version. Merge NAME.new into each, then delete it.{bullets(clashes)}"
        )
    else:
        what = "upgraded"
    print(f"{folder}: {what}. Next: cd {shlex.quote(str(folder))} && make shards")
    return 0
