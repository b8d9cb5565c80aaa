"""shardsmith cache [show|clear]"""

import argparse
import contextlib

from shardsmith.core.progress import counted, human_bytes
from shardsmith.storage.cache import cache_folder, entry_paths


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
    clears = arguments.clear or arguments.action == "clear"
    sizes = []
    for path in entry_paths():
        with contextlib.suppress(FileNotFoundError):  # a running build has just renamed it
            sizes.append(path.stat().st_size)
            if clears:
                path.unlink()
    entries = counted(len(sizes), "entry", "entries")
    print(f"{cache_folder()}: {'removed ' if clears else ''}{entries}, {human_bytes(sum(sizes))}")
    return 0
