"""shardsmith cache [show|clear]"""

import argparse

from shardsmith.core.progress import counted, human_bytes
from shardsmith.sources.files.cache import cache_folder, entry_paths


def add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("show", "clear"),
        default="show",
        help="clearing changes no output: the next build reads its source once more",
    )
    parser.add_argument("--clear", action="store_true", help=argparse.SUPPRESS)
    parser.epilog = "SHARDSMITH_CACHE moves it."


def run(command: str, arguments: argparse.Namespace) -> int:
    paths = entry_paths()
    size = human_bytes(sum(path.stat().st_size for path in paths))
    clears = arguments.clear or arguments.action == "clear"
    for path in paths if clears else ():
        path.unlink(missing_ok=True)
    entries = counted(len(paths), "entry", "entries")
    print(f"{cache_folder()}: {'removed ' * clears}{entries}, {size}")
    return 0
